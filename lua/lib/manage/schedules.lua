-- The keys of schedules. Only Go reads a schedule's definition and state.
--
--   schedules        a sorted set of their names
--   schedule:<name>  a hash with its revision, definition and state
--   worker:behind    the time since which ticks have been waiting for a running worker to fire them
local number = require 'base.number'
local transaction = require 'base.transaction'

local call = redis.call

local schedules = {}

-- A worker that is behind says so twice a second. Once none has for this many ms, all have caught up.
local BEHIND_TTL = '5000'

function schedules.names_key(tx)
  return tx.prefix .. transaction.fenced_name(tx, 'schedules')
end

function schedules.key(tx, name)
  return tx.prefix .. 'schedule:' .. name
end

function schedules.exists(tx, name)
  return call('ZSCORE', schedules.names_key(tx), name)
end

-- read returns the revision of a schedule that exists, and a list with some other
-- fields. A damaged schedule has the revision ?, so that it can be replaced.
function schedules.read(tx, name, ...)
  local key = schedules.key(tx, name)
  local fields = call('TYPE', key).ok == 'hash' and call('HMGET', key, 'revision', ...) or {}
  local revision = table.remove(fields, 1)
  return revision ~= '' and revision or '?', fields
end

local function behind_key(tx)
  return tx.prefix .. 'worker:behind'
end

-- behind_since returns the time at which to judge whether a tick is missed, so that dueq's own delay misses none.
function schedules.behind_since(tx)
  return math.min(number.whole[call('MGET', behind_key(tx))[1]] or tx.now, tx.now)
end

-- note_behind records that a schedule has been waiting for the caller for some ms.
function schedules.note_behind(tx, waited)
  call('SET', behind_key(tx), number.digits[math.min(schedules.behind_since(tx), tx.now - waited)], 'PX', BEHIND_TTL)
end

return schedules
