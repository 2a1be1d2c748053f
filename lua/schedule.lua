-- Changes a schedule, unless another has done so since the caller read it, and
-- posts the messages of the ticks that the change stands for.
--
-- (the arguments of base/guard.lua)
-- name
-- seen        the revision that the caller read, or '' if there was none
-- revision    the new one, or '' to delete the schedule
-- definition  or '' to leave it as it is
-- state
-- next        when its timer is to fire, or '' for never
-- then, for each message: partition, message
--
-- Returns ok, or changed.
local guard = require 'base.guard'
local whole = require('base.number').whole
local transaction = require 'base.transaction'
local timers = require 'timer.timers'
local commit = require 'task.commit'
local mailbox = require 'mailbox.post'
local schedules = require 'manage.schedules'

local argument, call = transaction.argument, redis.call

local function store(tx, name, revision, definition, state)
  local key = schedules.key(tx, name)
  local kind = call('TYPE', key).ok
  if kind ~= 'hash' and kind ~= 'none' then
    call('UNLINK', key)
  end
  call('HSET', key, 'revision', revision, 'state', state)
  if definition ~= '' then
    call('HSET', key, 'definition', definition)
    call('ZADD', schedules.names_key(tx), '0', name)
  end
end

return guard.script(function(tx)
  local name, seen, revision = argument(tx), argument(tx), argument(tx)
  local definition, state, next_tick = argument(tx), argument(tx), whole[argument(tx)]
  -- At maxmemory a schedule can be paused, resumed or deleted, but registers nothing.
  if revision == '' or (definition == '' or not next_tick) and #tx.args == tx.args_read then
    transaction.ignore_maxmemory(tx)
  end

  local current = call('ZSCORE', schedules.names_key(tx), name) and schedules.read(tx, name) or ''
  if current ~= seen then
    return 'changed'
  elseif revision == '' then
    call('UNLINK', schedules.key(tx, name))
    call('ZREM', schedules.names_key(tx), name)
  else
    store(tx, name, revision, definition, state)
  end
  timers.set(tx, 'S' .. name, next_tick)
  for partition in argument, tx do
    -- The first release would fail on a registration half way through a batch of messages.
    mailbox.post(tx, transaction.fenced_name(tx, partition), argument(tx))
  end
  commit.finish(tx)
  return 'ok'
end)
