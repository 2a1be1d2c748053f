-- How a bulk operation avoids starting the tasks that it is for.
--
-- Taking a task out of the way can let another start. So the operation goes through its
-- tasks in stages, and comes to each task only after those that the task can hold back.
--
-- Blocked tasks can hold each other back in any order, so the release of dependants is
-- put off, as jobs in the operation's batch. Meanwhile their edges are in job:<need>.
--use act

-- The caller chooses between stages 2 and 3: see internal/store/batch.go.
local BLOCKED_STAGE, MAIN_STAGE, FIRST_IN_LINE_STAGE, HOLDER_STAGE, RUNNING_STAGE = 1, 2, 4, 5, 6

local function stage_of(task)
  if task.state == BLOCKED then
    return BLOCKED_STAGE
  elseif task.state == RUNNING then
    return RUNNING_STAGE
  elseif marked(task, HOLDER) then
    return HOLDER_STAGE
  elseif task.settings.lane and not ENDED[task.state] and feature('lanes').leads_line(task) then
    return FIRST_IN_LINE_STAGE
  end
  return MAIN_STAGE
end

local function add_release_job(need)
  call('RPUSH', batch_key(), 'r' .. need .. '\n' .. need)
end

-- put_off_release moves a need's edges to a job of the batch. The set also gets the name of
-- the batch's timer, which is no edge, so that Check can tell what will drain it.
local function put_off_release(need)
  local edges, job = PREFIX .. 'edges:' .. need, PREFIX .. 'job:' .. need
  if call('TYPE', edges).ok == 'zset' and call('RENAMENX', edges, job) == 1 then
    call('ZADD', job, '0', 'B' .. step.batch)
    add_release_job(need)
  end
end

-- reserve_release gives a task's dependants their place in the batch before the task's own
-- stage has come. A job that finds no edges does nothing.
local function reserve_release(task)
  for class in string.gmatch(stored_key(task) and '0123' or '', '.') do
    if call('EXISTS', PREFIX .. 'edges:' .. class .. task.key) == 1 then
      add_release_job(class .. task.key)
    end
  end
end

-- comes_later reports whether an action must leave a task for a later stage. The first
-- stage meets every awaited task, so that dependants are released in their targets' order.
local function comes_later(task)
  if step.batch == '' then
    return false
  end
  local later = stage_of(task) > step.stage
  if later and step.stage == BLOCKED_STAGE and marked(task, AWAITED) then
    reserve_release(task)
  end
  task.put_off = put_off_release
  return later
end
