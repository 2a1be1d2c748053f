-- Lists the next members of each of a type's indexes in some states. Ended tasks
-- are listed newest first.
--
-- type
-- states      their letters
-- limit       for each index
-- score, seq  the position to go on after; the seq last follows all others
--
-- Returns seqs and scores in turn, in order within each index.
local digits = require('base.number').digits
local transaction = require 'base.transaction'
local indexes = require 'index.names'
local ENDED = require('task.record').ENDED

local call = redis.call

-- precedes compares bytes, as Redis does. Lua's own comparison follows the locale.
local function precedes(a, b)
  for i = 1, math.min(#a, #b) do
    if a:byte(i) ~= b:byte(i) then
      return a:byte(i) < b:byte(i)
    end
  end
  return #a < #b
end

-- ranks returns how many members come before a position, and how many up to it.
-- It bisects, because any number of tasks can share a score.
local function ranks(key, score, seq)
  local low = call('ZCARD', key) - call('ZCOUNT', key, score, '+inf')
  local high = call('ZCOUNT', key, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local member = call('ZRANGE', key, digits[middle], digits[middle])[1]
    if member == seq then
      return middle, middle + 1
    elseif seq == 'last' or precedes(member, seq) then
      low = middle + 1
    else
      high = middle
    end
  end
  return low, low
end

return transaction.script(function(tx)
  local task_type, states, limit, score, seq = unpack(tx.args)
  local found = {}
  for _, index in ipairs(indexes.of_type(tx, task_type)) do
    if index.key and string.find(states, index.state, 1, true) then
      local before, first = ranks(index.key, score, seq)
      local last = first + limit - 1
      if ENDED[index.state] then
        first = math.max(before - limit, 0)
        last = before - 1
      end
      for _, value in ipairs(last >= 0 and call('ZRANGE', index.key, digits[first], digits[last], 'WITHSCORES') or {}) do
        found[#found + 1] = value
      end
    end
  end
  return found
end)
