-- Renews the leases of the claims that a worker holds. Doing so twice is harmless.
--
-- lease  in ms
-- then, for each task that the worker runs: token, seq
--
-- Returns a character for each task: +, still owned; !, owned and told to stop;
-- or -, lost.
local digits = require('base.number').digits
local transaction = require 'base.transaction'
local load = require 'task.load'

local argument = transaction.argument

return transaction.script(function(tx)
  local expiry, tokens, seqs = digits[transaction.after(tx, argument(tx) + 0)], {}, {}
  for token in argument, tx do
    tokens[#tokens + 1] = token
    seqs[#seqs + 1] = argument(tx)
  end

  transaction.ignore_maxmemory(tx)
  local statuses, renewed = {}, {}
  for i, task in ipairs(load.tasks(tx, seqs)) do
    local token = tokens[i]
    if task and task.token == token then
      statuses[i] = task.cause == '' and '+' or '!'
      renewed[token] = renewed[token] or redis.call('ZADD', tx.partition.timers, 'XX', 'GT', expiry, 'C' .. token)
    else
      statuses[i] = '-'
    end
  end
  return table.concat(statuses)
end)
