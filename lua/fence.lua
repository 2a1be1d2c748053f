-- Fences the first release out of a partition. That release reads the format only when it
-- opens a namespace, so this leaves something in its way on which its scripts fail before
-- they write:
--
--   stage 1  to claim, or to pause   the key pauses is no set
--            to change a schedule    the key schedules is no sorted set
--            to sweep                the first timer is a schedule's, which leads it to that key
--   stage 2  to register             the counters' field seq is no number
--
-- What the two keys and the field held gets the same names with FENCED_SUFFIX.
--
-- That release's exchange stores outcomes before it reads the pauses. So stage 1 is set only
-- while it holds no claim, and then it has no outcome to store. Its relay would meet stage 2
-- half way through a batch of messages. So that is set only once every partition has stage 1,
-- and has delivered the registrations that its schedules posted before.
--
-- (the arguments of base/guard.lua)
-- prefix   what the tokens of later releases begin with
-- stage
-- dry run  1 to change nothing, else 0
--
-- Returns how many claims the first release holds.
local FENCED_SUFFIX = require('constants').FENCED_SUFFIX
local guard = require 'base.guard'
local digits = require('base.number').digits
local pauses = require 'index.pauses'
local timers = require 'timer.timers'
local schedules = require 'manage.schedules'

local call = redis.call

local NOTICE = 'upgraded to format 2'

local function count_old_claims(tx, new_prefix)
  local count = 0
  for _, token in ipairs(call('HKEYS', tx.partition.claims)) do
    if string.sub(token, 1, #new_prefix) ~= new_prefix then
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

local function fence_work(tx)
  call('ZADD', tx.partition.timers, '-1', timers.FENCE)
  call('HSET', tx.counters, 'fenced', '1')
  replace_key(pauses.key(tx))
  replace_key(schedules.names_key(tx))
end

local function fence_registration(tx)
  call('HSET', tx.counters, 'seq' .. FENCED_SUFFIX, call('HGET', tx.counters, 'seq') or '0', 'seq', NOTICE)
end

return guard.script(function(tx)
  local new_prefix, stage, dry_run = unpack(tx.args, tx.args_read + 1)
  local old_claims = tx.fenced and 0 or count_old_claims(tx, new_prefix)
  if dry_run == '1' or old_claims > 0 then
    return digits[old_claims]
  end
  -- This also comes in stage 2, in case a failover has undone stage 1.
  if not tx.fenced then
    fence_work(tx)
  end
  if stage == '2' and tx.seq_field == 'seq' then
    fence_registration(tx)
  end
  return '0'
end)
