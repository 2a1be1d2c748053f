-- When ended tasks are to be trimmed.
--use index
--use timers

local CAPPED = {'Cg', 'Xg', 'Ig'}

-- wrongly_capped reports whether a task still counts towards the cap though another depends on it.
local function wrongly_capped(task)
  return task.settings.trim == 'g' and marked(task, AWAITED)
end

-- failed_retention_of returns how long a Failed task is kept, or nil if it has no such setting.
local function failed_retention_of(task)
  local retention = task.state == FAILED and task.settings.failed_retention or nil
  -- Damage is found by scripts that go on to use the task, and must not pass unseen.
  if retention == DISCARD and task.cause == 'damaged' then
    return nil
  end
  return retention
end

-- timer_of returns when the task's own timer fires, to trim it or to ignore it, or nil.
local function timer_of(task)
  local settings, state = task.settings, task.state
  local retention = settings.retention
  if retention and retention ~= FOREVER and ENDED[state] and not marked(task, PINNED) then
    return task.at + (state == FAILED and math.max(retention, KEEP_FAILED) or retention)
  elseif settings.ignore_after and task.started == 0 and (state == WAITING or state == HELD) then
    return math.max(task.due, task.since) + settings.ignore_after + 1
  end
  return nil
end

-- age_limit returns how long an index keeps its tasks, or nil if age does not trim it.
local function age_limit(index)
  if ENDED[index.state] and sub(index.name, 2) ~= 't' then
    return index.state == FAILED and KEEP_FAILED or KEEP
  end
  return nil
end

-- surplus returns how many more tasks with generated IDs a type has than it keeps.
local function surplus(task_type)
  local total = 0
  for _, name in ipairs(CAPPED) do
    total = total + call('ZCARD', indexes[task_type][name].key)
  end
  return total - KEEP_NEWEST
end

-- surplus_due returns when the oldest surplus task may go, or infinity.
local function surplus_due(task_type)
  local oldest = math.huge
  if surplus(task_type) > 0 then
    for _, name in ipairs(CAPPED) do
      oldest = math.min(oldest, first_score(indexes[task_type][name].key) or oldest)
    end
  end
  return oldest + KEEP_AT_LEAST
end

-- plan_trim makes sure that tasks which have just entered an index, and of which
-- the first ended at earliest, will leave it. It looks only at that index, and
-- leaves the exact time to the sweep.
local function plan_trim(index, earliest)
  local limit = age_limit(index)
  if limit and sub(index.name, 2) == 'g' then
    local oldest = call('ZCARD', index.key) > KEEP_NEWEST and first_score(index.key) or earliest
    hasten_timer('T' .. index.type, oldest + KEEP_AT_LEAST)
  elseif limit then
    hasten_timer('T' .. index.type, earliest + limit)
  end
end
