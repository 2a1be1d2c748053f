-- Fences the first release out of a partition. That release reads the format only when it
-- opens a namespace, so this leaves something in its way on which its scripts fail before
-- they write:
--
--   to register             the counters' field seq is no number
--   to claim, or to pause   the key pauses is no set
--   to change a schedule    the key schedules is no sorted set
--   to sweep                the first timer is a schedule's, which leads it to that key
--
-- What the field and the two keys held gets the names in format.lua.
--
-- Its exchange stores outcomes before it reads the pauses. So the fence is set only while
-- that release holds no claim, and then it has no outcome to store.
--
-- (guard)
-- mark     what the tokens of later releases begin with
-- dry run  1 to change nothing, else 0
--
-- Returns how many claims the first release holds.
--use once
--use format
--use timers

local mark, dry_run = argument(), argument() == '1'

local NOTICE = 'upgraded to format 2'

local function count_old_claims()
  local count = 0
  for _, token in ipairs(call('HKEYS', PREFIX .. 'claims')) do
    if sub(token, 1, #mark) ~= mark then
      count = count + 1
    end
  end
  return count
end

local function replace_key(key)
  if call('EXISTS', key) == 1 then
    call('RENAME', key, key .. FENCED_SUFFIX)
  end
  call('SET', key, NOTICE)
end

return (once(function()
  local old_claims = fenced and 0 or count_old_claims()
  if not fenced and not dry_run and old_claims == 0 then
    local seq = call('HGET', KEYS[2], SEQ_FIELD) or '0'
    call('ZADD', TIMERS, '-inf', FENCE_TIMER)
    call('HSET', KEYS[2], SEQ_FIELD .. FENCED_SUFFIX, seq, SEQ_FIELD, NOTICE)
    replace_key(pauses_key())
    replace_key(schedules_key())
  end
  return digits[old_claims]
end))
