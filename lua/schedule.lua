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
--use guard
--use fetch

local name, seen, revision = argument(), argument(), argument()
local definition, state, next_tick = argument(), argument(), whole(argument())
local key, SCHEDULES = PREFIX .. 'schedule:' .. name, PREFIX .. 'schedules'

return (once(function()
  -- At maxmemory a schedule can be paused or deleted, but registers nothing.
  if not next_tick then
    ignore_maxmemory()
  end
  if (call('HGET', key, 'revision') or '') ~= seen then
    return 'changed'
  elseif revision == '' then
    call('UNLINK', key)
    call('ZREM', SCHEDULES, name)
  else
    call('HSET', key, 'revision', revision, 'state', state)
    if definition ~= '' then
      call('HSET', key, 'definition', definition)
      call('ZADD', SCHEDULES, '0', name)
    end
  end
  set_timer('S' .. name, next_tick)
  for partition in argument do
    feature('dependencies').box.post(partition, argument())
  end
  commit()
  return 'ok'
end))
