-- Reads the next schedules, in the order of their names.
--
-- from, to  bounds of the names, as ZRANGE BYLEX takes them
--
-- Returns the time, and for each schedule its name, revision, state and definition.
-- What cannot be read is '', or for the revision ?, so that the schedule can be replaced.
local const = require 'constants'
local transaction = require 'base.transaction'
local schedules = require 'manage.schedules'

return transaction.script(function(tx)
  local found, bytes = {tx.now}, 0
  for _, name in ipairs(redis.call('ZRANGE', schedules.names_key(tx), tx.args[1], tx.args[2], 'BYLEX', 'LIMIT', '0', '200')) do
    local revision, fields = schedules.read(tx, name, 'state', 'definition')
    found[#found + 1] = {name, revision, fields[1] or '', fields[2] or ''}
    bytes = bytes + #(fields[2] or '')
    if bytes > const.MAX_CALL_BYTES then
      break
    end
  end
  return found
end)
