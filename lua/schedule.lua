-- Changes a schedule, unless another has done so since the caller read it, and
-- posts the messages of the ticks that the change stands for. Only Go reads a
-- schedule's definition and state.
--
-- (guard)
-- name
-- seen        the revision that the caller read, or '' if there was none
-- revision    the new one, or '' to delete the schedule
-- definition  or '' to leave it as it is
-- state
-- next        when its timer is to fire, or '' for never
-- then, for each message: partition, message
--
-- Returns ok, or changed.
--use once
--use fetch
--use format

local name, seen, revision = argument(), argument(), argument()
local definition, state, next_tick = argument(), argument(), whole(argument())
local key, SCHEDULES = PREFIX .. 'schedule:' .. name, schedules_key()

-- current_revision must agree with schedules.lua, or the caller would try for ever.
local function current_revision(kind)
  if not call('ZSCORE', SCHEDULES, name) then
    return ''
  end
  local stored = kind == 'hash' and call('HGET', key, 'revision')
  return stored ~= '' and stored or '?'
end

return (once(function()
  -- At maxmemory a schedule can be paused, resumed or deleted, but registers nothing.
  if revision == '' or (definition == '' or not next_tick) and #ARGV == arguments_read then
    ignore_maxmemory()
  end
  local kind = call('TYPE', key).ok
  if current_revision(kind) ~= seen then
    return 'changed'
  elseif revision == '' then
    call('UNLINK', key)
    call('ZREM', SCHEDULES, name)
  else
    if kind ~= 'hash' and kind ~= 'none' then
      call('UNLINK', key)
    end
    call('HSET', key, 'revision', revision, 'state', state)
    if definition ~= '' then
      call('HSET', key, 'definition', definition)
      call('ZADD', SCHEDULES, '0', name)
    end
  end
  set_timer('S' .. name, next_tick)
  for partition in argument do
    -- The first release would fail on a registration half way through a batch of messages.
    feature('dependencies').box.post(partition .. name_suffix, argument())
  end
  commit()
  return 'ok'
end))
