-- A roster is a sorted set of workers or classes, scored by when each was last renewed.
-- It only makes work start sooner, so one that is damaged is dropped, and fails no call.
local CLASS_TTL = require('constants').CLASS_TTL
local digits = require('base.number').digits

local rosters = {}

local function call(command, key, ...)
  local result = redis.pcall(command, key, ...)
  if type(result) == 'table' and result.err then
    redis.call('DEL', key)
    return redis.call(command, key, ...)
  end
  return result
end

function rosters.members(key)
  return call('ZRANGE', key, '0', '-1')
end

-- add adds or renews a member, with the score at.
function rosters.add(key, member, at)
  call('ZADD', key, digits[at], member)
  call('PEXPIRE', key, digits[CLASS_TTL])
end

-- take_first removes the first member, and returns it with its score, or nil.
function rosters.take_first(key)
  local first = call('ZPOPMIN', key)
  return first[1], first[2] and first[2] + 0
end

-- drop_stale removes the members that have not been renewed in time.
function rosters.drop_stale(tx, key)
  call('ZREMRANGEBYSCORE', key, '-inf', digits[tx.now - CLASS_TTL])
end

return rosters
