-- Telling the workers of work that they could not foresee. A notice goes to one idle worker, not to all.
--
--   workers:idle:<class>  the idle list: the workers whose last call found no more due tasks, by the time of that call.
--                         Those that had no slot for a retry come last, with a time in the future
--
-- A worker leaves the list when it is summoned. A notice can be lost, and
-- then some worker finds the work at its next peek: see internal/store/peek.go.
local const = require 'constants'
local digits = require('base.number').digits
local transaction = require 'base.transaction'
local alarms = require 'fleet.alarms'
local classes = require 'fleet.classes'
local rosters = require 'fleet.rosters'

local call, publish = redis.call, transaction.publish
local SEPARATOR, SOON = const.SEPARATOR, const.SOON

local wake = {}

-- How many dead workers one notice may pass over.
local MAX_SUMMONS = 100

-- summon asks the worker of a class that has been idle longest to call, and reports whether there was one.
-- queue is the ready queue that needs it, or nil. tx.busy_caller is passed over, since it will call again in any case.
local function summon(tx, class, queue)
  for _ = 1, MAX_SUMMONS do
    local worker, since = rosters.take_first(class.idle_key)
    if not worker then
      return false
    elseif queue and queue.retries and since > tx.now then
      rosters.add(class.idle_key, worker, since)
      return false
    elseif worker ~= tx.busy_caller then
      local channel = tx.partition.wake .. ':' .. string.match(worker, '^[^.]*')
      if publish(tx, channel, 'summons', worker .. SEPARATOR .. (queue and queue.id or '')) ~= 0 or not class.counted then
        return true
      end
    end
  end
  return false
end

-- for_queue makes sure that a worker calls for a ready queue by a moment. It reports whether it has found
-- one, and if not, whether any of those that take the queue shares its slots with other partitions.
function wake.for_queue(tx, queue, moment)
  local partitioned = false
  for _, class in ipairs(classes.of_executor(tx, not queue.urls and queue.executor or nil)) do
    if classes.takes(class, queue) then
      if moment > tx.moment and alarms.keeper(tx, class.alarm_key, moment / 100) or summon(tx, class, queue) then
        return true, false
      end
      partitioned = partitioned or class.partitioned
    end
  end
  return false, partitioned
end

local function outranks_another(queue)
  return call('ZCOUNT', queue.ready_index, digits[queue.band + const.BAND], '+inf') > 0
end

-- announce_queue finds a worker for a ready queue. If none is idle, all are told in two cases. The first
-- release's workers are in no idle list. And a busy worker must learn that this partition has more urgent work than it knew.
local function announce_queue(tx, queue, moment)
  local found, partitioned = wake.for_queue(tx, queue, moment)
  if not found and (transaction.is_format_1(tx) or partitioned and outranks_another(queue)) then
    publish(tx, tx.partition.wake, 'route', digits[(moment - tx.moment) * 10] .. SEPARATOR .. queue.id)
  end
end

-- announce_timer finds a worker for a timer. That needs no slot, so all are told if none is idle.
local function announce_timer(tx, at)
  if alarms.keeper(tx, tx.partition.alarm, at) then
    return
  end
  for _, class in ipairs(classes.of_executor(tx, nil)) do
    if summon(tx, class, nil) then
      return
    end
  end
  publish(tx, tx.partition.wake, 'timer', digits[math.max(at * 1000 - tx.now_us, 0)])
end

-- announce takes tx.wakes of index/moves.lua, and tx.soonest_timer of timer/timers.lua.
function wake.announce(tx)
  for queue, score in pairs(tx.wakes or {}) do
    if score - queue.band < tx.moment + SOON * 100 then
      announce_queue(tx, queue, score - queue.band)
    end
  end
  if tx.soonest_timer then
    announce_timer(tx, tx.soonest_timer)
  end
end

return wake
