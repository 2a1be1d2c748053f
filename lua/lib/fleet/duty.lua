-- What a worker does for the fleet at the end of its call. The worker is a table of exchange.lua's arguments.
-- Waits are in microseconds, and NEVER says that this worker need not call. A caller
-- without a name is no part of the fleet: it is told of all that is near, and promises nothing.
local const = require 'constants'
local timers = require 'timer.timers'
local alarms = require 'fleet.alarms'
local classes = require 'fleet.classes'
local rosters = require 'fleet.rosters'
local wake = require 'fleet.wake'
local ready = require 'claim.ready'

local duty = {}

local NEVER = -1
duty.NEVER = NEVER

-- renew keeps a worker's class and its types from expiring.
function duty.renew(tx, worker)
  classes.renew_types(tx, worker.class)
  if tx.caller then
    classes.renew(tx, worker.class)
  end
end

-- go_idle puts a worker that has found no more due tasks in its idle list, and returns the wait for its next call.
function duty.go_idle(tx, worker)
  local wait = (worker.next_moment - tx.moment) * 10
  if not tx.caller then
    return wait
  end
  rosters.add(worker.class.idle_key, tx.caller, worker.retry_slots > 0 and tx.now or tx.now + const.CLASS_TTL)
  if not (worker.next_queue or worker.keeps_alarm) then
    return NEVER
  end
  -- A worker that can start no retry cannot stand for its class.
  local must_call = worker.retry_slots == 0
    or alarms.take(tx, worker.class.alarm_key, math.floor(worker.next_moment / 100), tx.caller)
  return must_call and wait or NEVER
end

-- pass_on finds other workers for the tasks that a worker has no slot for. It
-- returns the ready queue with the most urgent of those, if any is due.
function duty.pass_on(tx, worker, has_claimed)
  worker.slots, worker.retry_slots = 1, 1
  local due = ready.due_queues(tx, worker)[1]
  -- With two successors for each worker, a large backlog reaches a large fleet in a few round trips.
  if due and wake.for_queue(tx, due, tx.moment) and has_claimed then
    wake.for_queue(tx, due, tx.moment)
  end
  return due
end

-- pass_on_alarm finds another worker for the tasks that are soon due, after pass_on has found none that are due now.
function duty.pass_on_alarm(tx, worker)
  if worker.next_queue then
    wake.for_queue(tx, worker.next_queue, worker.next_moment)
  end
end

-- next_sweep returns the wait until the caller must sweep.
function duty.next_sweep(tx)
  local at = timers.first_by(tx, tx.now + const.SOON)
  if not at then
    return NEVER
  end
  at = math.max(at, tx.now)
  if tx.caller then
    tx.soonest_timer = nil
    if not alarms.take(tx, tx.partition.alarm, at, tx.caller) then
      return NEVER
    end
  end
  return math.max(at * 1000 - tx.now_us, 0)
end

return duty
