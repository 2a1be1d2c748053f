-- The guard makes a resent call harmless. A sender numbers its calls and has one
-- in flight; Redis keeps the last answer, and ignores lower numbers.
--
-- sender  who calls
-- number  which of its calls this is
--use start

local sender, call_number = ARGV[1], ARGV[2]
arguments_read = 2

-- Only guarded scripts write, so only they stamp a partition. If Redis refuses, a later one will.
if flags[1] ~= stamp then
  redis.pcall('HSET', KEYS[2], 'stamp', sub(stamp, 2))
end

-- first_answer is set if this call has been here before.
local last_number, first_answer = match(call('GET', PREFIX .. 'guard:' .. sender) or '', '^(%d+) (.*)$')
if last_number == call_number then
  -- A write, so that a WAIT after this call covers the first.
  call('EXPIRE', PREFIX .. 'guard:' .. sender, '180')
elseif last_number and last_number + 0 > call_number + 0 then
  error('a late copy of a call that its sender gave up')
else
  first_answer = nil
end

-- remember keeps an answer and returns it, after the addresses to relay to and a semicolon.
local function remember(answer)
  answer = to_relay .. ';' .. answer
  call('SET', PREFIX .. 'guard:' .. sender, call_number .. ' ' .. answer, 'EX', '180')
  return answer
end
