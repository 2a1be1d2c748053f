-- Reads schedules, as many as fit in a reply.
--
-- after     a bound of the names, as ZRANGE BYLEX takes it, to read the next in their order; or ''
-- names...  those to read instead
--
-- Returns the time; the time since which the workers have been behind with their ticks, or
-- the same time again; and for each schedule its name, revision, state and definition. One that does
-- not exist has no revision. What cannot be read is '', or for the revision ?.
local const = require 'constants'
local transaction = require 'base.transaction'
local schedules = require 'manage.schedules'

return transaction.script(function(tx)
  local after = table.remove(tx.args, 1)
  local names = after == '' and tx.args or redis.call('ZRANGE', schedules.names_key(tx), after, '+', 'BYLEX', 'LIMIT', '0', '200')
  local found, bytes = {tx.now, schedules.behind_since(tx)}, 0
  for _, name in ipairs(names) do
    if schedules.exists(tx, name) then
      local revision, fields = schedules.read(tx, name, 'state', 'definition')
      found[#found + 1] = {name, revision, fields[1] or '', fields[2] or ''}
      bytes = bytes + #(fields[2] or '')
    else
      found[#found + 1] = {name}
    end
    if bytes > const.MAX_CALL_BYTES then
      break
    end
  end
  return found
end)
