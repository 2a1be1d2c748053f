-- The two routines that every transition goes through: admit makes a task
-- runnable, and finish ends it.
--use commit

-- feature(name) returns lanes, modes or dependencies. It is defined in features.lua,
-- since those both use these routines and are used by them.
local feature

-- Whether this script has put a task on a route.
local admitted = false

-- discard deletes the record of a task that has ended.
local function discard(task)
  change(task)
  task.gone = true
  if task.settings.mode then
    feature('modes').close(task)
  end
  if marked(task, PINNED) then
    set_timer('P' .. task.seq, nil)
  end
  if marked(task, AWAITED) then
    feature('dependencies').gone(task)
  end
end

-- set_pin pins a task for span ms, or until further notice if that is -1. 0 takes the pin off.
local function set_pin(task, span)
  change(task)
  set_mark(task, PINNED, span ~= 0)
  set_mark(task, RETAINED, false)
  set_timer('P' .. task.seq, span > 0 and now + span or nil)
end

-- apply_retention discards an ended task that is to be kept no longer. One with a FailedRetention
-- is pinned for the rest of that, since the first release would trim it by its own rule otherwise.
local function apply_retention(task)
  if marked(task, PINNED) then
    return
  end
  local retention = failed_retention_of(task)
  if retention == FOREVER or retention and task.at + retention > now then
    set_pin(task, retention == FOREVER and FOREVER or task.at + retention - now)
    set_mark(task, RETAINED, true)
  elseif retention or task.settings.retention == DISCARD and task.state ~= FAILED then
    discard(task)
  end
end

-- stop_retaining takes off the pin of apply_retention, once the task is no longer Failed.
local function stop_retaining(task)
  if marked(task, RETAINED) then
    set_pin(task, 0)
  end
end

-- pin keeps a task's record, whatever its retention, until those who are going to
-- depend on it have asked. The span is as for set_pin.
local function pin(task, span)
  set_pin(task, span)
  if ENDED[task.state] then
    apply_retention(task)
  end
end

-- finish ends a task. To its dependants, being deleted is no end.
local function finish(task, state, cause)
  change(task)
  local settings = task.settings
  if settings.lane then
    feature('lanes').leave(task)
  end
  if task.state == BLOCKED then
    feature('dependencies').withdraw(task)
  end
  task.state, task.at, task.cause, task.token = state, now, cause, ''
  if task.marks ~= '' then
    if state == COMPLETE then
      drop_parts(task, CHECKPOINT)
    end
    if marked(task, WATCHED) then
      publish('ended', 'ended', stored_key(task) or '')
    end
    if marked(task, AWAITED) and cause ~= 'deleted' then
      feature('dependencies').ended(task)
    end
    set_mark(task, WATCHED, false)
    set_mark(task, BEHIND, false)
    stop_retaining(task)
  end
  if settings.mode then
    feature('modes').finish(task)
  end
  apply_retention(task)
end

-- admit lets a task run from due on, as its mode and its lane allow. cause says
-- why it waits, if not for the first time.
local function admit(task, due, cause)
  local settings = task.settings
  if marked(task, SUPERSEDED) then
    return finish(task, CANCELED, 'superseded')
  end
  change(task)
  task.due, task.cause, task.token = due, cause, ''
  stop_retaining(task)
  if settings.mode then
    set_mark(task, BEHIND, feature('modes').predecessor_runs(task))
  end
  if settings.lane then
    feature('lanes').enter(task)
  else
    task.state, task.at = marked(task, BEHIND) and HELD or WAITING, due
  end
  admitted = true
end

-- cancel ends a task, or if it is running tells its owner to stop.
local function cancel(task, cause)
  if task.state ~= RUNNING then
    finish(task, CANCELED, cause)
  elseif task.cause == '' then
    change(task)
    task.cause = cause
    publish('wake', 'cancel', task.seq .. SEP .. task.token)
  end
end

-- remove deletes a task that is not running.
local function remove(task)
  if not ENDED[task.state] then
    finish(task, CANCELED, 'deleted')
  end
  if not task.gone then
    discard(task)
  end
end

-- expire ends a task that has waited too long for its first start, and says whether it did.
local function expire(task)
  local late = task.settings.ignore_after and (timer_of(task) or math.huge) <= now
  if late then
    finish(task, IGNORED, 'expired')
  end
  return late
end
