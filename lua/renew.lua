-- Renews the leases of the claims that a worker holds. Doing so twice is harmless.
--
-- lease  in ms
-- then, for each task that the worker runs: token, seq
--
-- Returns a character for each task: +, still owned; !, owned and told to stop;
-- or -, lost.
--use task
--use timers

local expiry = digits[after(argument() + 0)]
local tokens, seqs = {}, {}
for token in argument do
  tokens[#tokens + 1], seqs[#seqs + 1] = token, argument()
end

ignore_maxmemory()
local standings, renewed = {}, {}
for i, task in ipairs(load_tasks(seqs)) do
  local token = tokens[i]
  if task and task.token == token then
    standings[i] = task.cause == '' and '+' or '!'
    renewed[token] = renewed[token] or call('ZADD', TIMERS, 'XX', 'GT', expiry, 'C' .. token)
  else
    standings[i] = '-'
  end
end
return concat(standings)
