-- The two routines that every transition goes through: admit makes a task
-- runnable, and finish ends it.
--use commit

-- Whether this script has made a task runnable.
local admitted = false

-- admit lets a task run from due on. cause says why it waits, if not for the first time.
local function admit(task, due, cause)
  change(task)
  task.state, task.due, task.at, task.cause, task.token = WAITING, due, due, cause, ''
  admitted = true
end

local function finish(task, state, cause)
  change(task)
  task.state, task.at, task.cause, task.token = state, now, cause, ''
  if state == COMPLETE then
    drop_parts(task, CHECKPOINT)
  end
  if marked(task, WATCHED) then
    set_mark(task, WATCHED, false)
    publish('ended', 'ended', task.seq)
  end
  if task.settings.retention == DISCARD and state ~= FAILED then
    task.gone = true
  end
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
    finish(task, CANCELED, 'canceled')
  end
  change(task)
  task.gone = true
end
