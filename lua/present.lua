-- Runs the commands that store a worker's presence, for a caller whose own have met maxmemory.
--
-- For each command: how many words it has, and those.
local transaction = require 'base.transaction'

return transaction.script(function(tx)
  transaction.ignore_maxmemory(tx)
  for count in transaction.argument, tx do
    redis.call(unpack(tx.args, tx.args_read + 1, tx.args_read + count))
    tx.args_read = tx.args_read + count
  end
  return 'ok'
end)
