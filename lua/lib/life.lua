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

local function discard_if_unwanted(task)
  if task.settings.retention == DISCARD and task.state ~= FAILED and not marked(task, PINNED) then
    discard(task)
  end
end

-- pin keeps a task's record, whatever its retention, until those who are going to
-- depend on it have asked: for span ms at most, or until further notice if that is
-- -1. A span of 0 takes the pin off.
local function pin(task, span)
  change(task)
  set_mark(task, PINNED, span ~= 0)
  set_timer('P' .. task.seq, span > 0 and now + span or nil)
  if ENDED[task.state] then
    discard_if_unwanted(task)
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
  end
  if settings.mode then
    feature('modes').finish(task)
  end
  discard_if_unwanted(task)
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
