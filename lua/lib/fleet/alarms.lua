-- An alarm is one worker's promise to call at a time, so that the others need not.
--
--   worker:alarm:<class>  for the tasks of a class
--   worker:alarm          for the timers
--
-- Its value is "<time> <worker>". If that worker does not call, the others
-- find the alarm overdue at their next peek: see internal/store/peek.go.
local number = require 'base.number'

local call, digits = redis.call, number.digits

local alarms = {}

-- How many ms an alarm's key outlasts its time.
local KEPT = 1000

-- keeper returns the worker that has promised to call by a time, or nil.
function alarms.keeper(tx, key, at)
  -- A key of the wrong type is no alarm, and the next one replaces it.
  local time, worker = string.match(call('MGET', key)[1] or '', '^(%d+) (.*)$')
  time = number.whole[time or false]
  return time and time > tx.now and time <= at and worker or nil
end

-- take sets an alarm for a worker, unless one is set for that time or sooner.
-- It reports whether that worker is the one that must call.
function alarms.take(tx, key, at, worker)
  local keeper = alarms.keeper(tx, key, at)
  if keeper then
    return keeper == worker
  end
  call('SET', key, digits[at] .. ' ' .. worker, 'PX', digits[at - tx.now + KEPT])
  return true
end

return alarms
