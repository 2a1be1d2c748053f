-- The keys of schedules. Only Go reads a schedule's definition and state.
--
--   schedules        a sorted set of their names
--   schedule:<name>  a hash with its revision, definition and state
local transaction = require 'base.transaction'

local schedules = {}

function schedules.names_key(tx)
  return tx.prefix .. transaction.fenced_name(tx, 'schedules')
end

function schedules.key(tx, name)
  return tx.prefix .. 'schedule:' .. name
end

-- read returns a listed schedule's revision, and a list with some other fields. A damaged
-- schedule has the revision ?, so that it can be replaced.
function schedules.read(tx, name, ...)
  local key = schedules.key(tx, name)
  local fields = redis.call('TYPE', key).ok == 'hash' and redis.call('HMGET', key, 'revision', ...) or {}
  local revision = table.remove(fields, 1)
  return revision ~= '' and revision or '?', fields
end

return schedules
