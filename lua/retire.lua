-- Lets go of the tokens of rows that have been deleted from a SQL outbox. Doing so twice is harmless.
--
-- (tokens)
-- tokens...
--use tokens

local fields = {}
for token in argument do
  local n = #fields
  fields[n + 1], fields[n + 2] = token, ''
end

-- As the first write, a removal lets the script go on at maxmemory.
call_all('SREM', TOKENS, ARGV, 2)
local size = call('HLEN', EPOCH)
if size >= EPOCH_TOKENS then
  call('UNLINK', EPOCH)
elseif size > 0 then
  call_all('HSET', EPOCH, fields)
end
return 'ok'
