-- The guard makes a resent call harmless. A sender numbers its calls and has one
-- in flight; Redis keeps the last answer, and ignores lower numbers.
--
-- sender  who calls
-- number  which of its calls this is
--use base

local sender, call_number = argument(), argument()

-- once runs decide and returns its answer, or returns the first answer to a call
-- that has been here before. The second result says whether decide ran. Every answer
-- begins with the partitions to relay to, up to a semicolon.
local function once(decide)
  local key = PREFIX .. 'guard:' .. sender
  local number, answer = match(call('GET', key) or '', '^(%d+) (.*)$')
  if number == call_number then
    -- A write, so that a WAIT after this call covers the first.
    call('EXPIRE', key, '180')
    return answer, false
  elseif number and number + 0 > call_number + 0 then
    error('a late copy of a call that its sender gave up')
  end
  answer = decide()
  answer = to_relay .. ';' .. answer
  call('SET', key, call_number .. ' ' .. answer, 'EX', '180')
  return answer, true
end
