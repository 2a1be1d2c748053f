-- Lets one worker at a time audit the namespace, with a rest between audits. It runs in partition 0.
--
-- rest   in ms, until the next turn
-- force  1 to set that even if the last rest is not over, else 0
--
-- Returns 0 if it has set the rest, and otherwise how many ms are left of the last one.
local transaction = require 'base.transaction'

return transaction.script(function(tx)
  local key, rest, force = tx.prefix .. 'lock:audit', tx.args[1], tx.args[2] == '1'
  local left = redis.call('PTTL', key)
  if left > 0 and not force then
    return left
  end
  transaction.ignore_maxmemory(tx)
  redis.call('SET', key, '', 'PX', rest)
  return 0
end)
