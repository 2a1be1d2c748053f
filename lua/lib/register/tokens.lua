-- What gives each row of a SQL outbox one effect, however many relays send it.
--
--   tokens:<source>  the tokens of rows that are registered, and may still be in their table
--   epoch:<source>   the current epoch's name, and the tokens of rows that were deleted in it
--
-- A relay learns the epoch before it reads rows, and sends it with them. So if its epoch is
-- current, each of its rows that has been registered has a token in one of the two keys. An
-- epoch can end at any time, and takes its tokens with it.
--
-- A source names the database's tables.
local tokens = {}

-- An epoch ends after this many seconds, or once it has this many tokens.
tokens.EPOCH_SECONDS, tokens.EPOCH_TOKENS = '60', 10000

-- keys returns a source's two keys.
function tokens.keys(tx, source)
  return tx.prefix .. 'tokens:' .. source, tx.prefix .. 'epoch:' .. source
end

return tokens
