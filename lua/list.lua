-- Lists the next members of each of a type's indexes in some states. Ended tasks
-- are listed newest first.
--
-- type
-- states      their letters
-- limit       for each index
-- score, seq  the place to go on after; the seq last follows all others
--
-- Returns seqs and scores in turn, in order within each index.
--use index

local task_type, states, limit = argument(), argument(), argument() + 0
local score, seq = argument(), argument()

-- precedes compares bytes, as Redis does. Lua's own comparison follows the locale.
local function precedes(a, b)
  for i = 1, math.min(#a, #b) do
    if a:byte(i) ~= b:byte(i) then
      return a:byte(i) < b:byte(i)
    end
  end
  return #a < #b
end

-- ranks returns how many members come before the place, and how many up to it.
-- It bisects, because any number of tasks can share a score.
local function ranks(key)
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

local found = {}
for _, index in ipairs(indexes_of_type(task_type)) do
  if index.key and find(states, index.state, 1, true) then
    local before, first = ranks(index.key)
    local last = first + limit - 1
    if ENDED[index.state] then
      first, last = math.max(before - limit, 0), before - 1
    end
    if last >= 0 then
      for _, value in ipairs(call('ZRANGE', index.key, digits[first], digits[last], 'WITHSCORES')) do
        found[#found + 1] = value
      end
    end
  end
end
return found
