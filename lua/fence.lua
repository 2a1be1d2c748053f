-- Fences the first release out of a partition. That release reads the format only when it
-- opens a namespace, so this leaves something in its way on which its scripts fail before
-- they write:
--
--   stage 1  to claim, or to pause   the key pauses is no set
--            to change a schedule    the key schedules is no sorted set
--            to sweep                the first timer is a schedule's, which leads it to that key
--   stage 2  to register             the counters' field seq is no number
--
-- What the two keys and the field held gets the names in format.lua.
--
-- That release's exchange stores outcomes before it reads the pauses. So stage 1 is set only
-- while it holds no claim, and then it has no outcome to store. Its relay would meet stage 2
-- half way through a batch of messages. So that is set only once every partition has stage 1,
-- and has delivered the registrations that its schedules posted before.
--
-- (guard)
-- mark     what the tokens of later releases begin with
-- stage
-- dry run  1 to change nothing, else 0
--
-- Returns how many claims the first release holds.
--use once
--use format
--use timers

local mark, stage, dry_run = argument(), argument(), argument() == '1'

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

local function fence_work()
  call('ZADD', TIMERS, '-1', FENCE_TIMER)
  call('HSET', KEYS[2], 'fenced', '1')
  replace_key(pauses_key())
  replace_key(schedules_key())
end

local function fence_registration()
  call('HSET', KEYS[2], 'seq' .. FENCED_SUFFIX, call('HGET', KEYS[2], 'seq') or '0', 'seq', NOTICE)
end

return (once(function()
  local old_claims = fenced and 0 or count_old_claims()
  if dry_run or old_claims > 0 then
    return digits[old_claims]
  end
  -- Also in stage 2, in case a failover has undone stage 1.
  if not fenced then
    fence_work()
  end
  if stage == '2' and SEQ_FIELD == 'seq' then
    fence_registration()
  end
  return '0'
end))
