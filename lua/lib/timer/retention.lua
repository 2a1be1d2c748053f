-- When ended tasks are to be trimmed, and waiting ones ignored. All times are in ms.
local const = require 'constants'
local batch = require 'base.batch'
local timers = require 'timer.timers'
local flags = require 'task.flags'
local ENDED = require('task.record').ENDED

local FAILED = const.FAILED

local retention = {}

local DAY = 24 * 3600 * 1000
local DEFAULT, DEFAULT_FAILED = 7 * DAY, 30 * DAY

-- The cap: of a type's ended tasks with generated IDs, only the newest are kept, but none
-- goes in its first minute. A task that another depends on is exempt.
retention.CAP, retention.CAP_GRACE = 10000, 60 * 1000
-- A type that is at the cap exceeds it with every task that ends. This delay lets one sweep trim many.
local TRIM_DELAY = 2000

-- is_wrongly_capped reports whether a task still counts towards the cap, though another depends on it.
function retention.is_wrongly_capped(task)
  return task.settings.trim == 'g' and flags.has(task, flags.AWAITED)
end

-- after_failure returns the FailedRetention of a Failed task, or nil if that does not apply.
function retention.after_failure(task)
  local kept_for = task.state == FAILED and task.settings.failed_retention or nil
  -- Damage is found by scripts that go on to use the task, and must not pass unseen.
  if kept_for == const.DISCARD and task.cause == 'damaged' then
    return nil
  end
  return kept_for
end

-- timer_of returns when the task's own timer fires, to trim it or to ignore it, or nil.
function retention.timer_of(task)
  local kept_for, ignore_after, state = task.settings.retention, task.settings.ignore_after, task.state
  if kept_for and kept_for ~= const.FOREVER and ENDED[state] and not flags.has(task, flags.PINNED) then
    return task.at + (state == FAILED and math.max(kept_for, DEFAULT_FAILED) or kept_for)
  elseif ignore_after and task.started == 0 and (state == const.WAITING or state == const.HELD) then
    return math.max(task.due, task.since) + ignore_after + 1
  end
  return nil
end

-- age_limit returns how long an index keeps its tasks, or nil if age does not trim it.
function retention.age_limit(index)
  if ENDED[index.state] and string.sub(index.name, 2) ~= 't' then
    return index.state == FAILED and DEFAULT_FAILED or DEFAULT
  end
  return nil
end

-- plan_trim makes sure that tasks which have just entered an index, and of which the first ended
-- at earliest, will leave it. It reads only that index, and leaves the exact time to the sweep.
-- It returns the index's size, if it has read that.
function retention.plan_trim(tx, index, earliest)
  local limit = retention.age_limit(index)
  if limit and string.sub(index.name, 2) == 'g' then
    local size = redis.call('ZCARD', index.key)
    local oldest = size > retention.CAP and batch.first_score(index.key) or earliest
    timers.hasten(tx, 'T' .. index.type, math.max(oldest + retention.CAP_GRACE, tx.now + TRIM_DELAY))
    return size
  elseif limit then
    timers.hasten(tx, 'T' .. index.type, earliest + limit)
  end
  return nil
end

return retention
