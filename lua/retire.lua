-- Lets go of the tokens of rows that have been deleted from a SQL outbox. Doing so twice is harmless.
--
-- source     as in register/tokens.lua
-- tokens...
local batch = require 'base.batch'
local transaction = require 'base.transaction'
local tokens = require 'register.tokens'

return transaction.script(function(tx)
  local tokens_key, epoch_key = tokens.keys(tx, transaction.argument(tx))
  local fields = {}
  for token in transaction.argument, tx do
    local n = #fields
    fields[n + 1], fields[n + 2] = token, ''
  end

  -- As the first write, a removal lets the script go on at maxmemory.
  batch.call_all('SREM', tokens_key, tx.args, 2)
  local size = redis.call('HLEN', epoch_key)
  if size >= tokens.EPOCH_TOKENS then
    redis.call('UNLINK', epoch_key)
  elseif size > 0 then
    batch.call_all('HSET', epoch_key, fields)
  end
  return 'ok'
end)
