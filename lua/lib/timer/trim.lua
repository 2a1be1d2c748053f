-- Deleting the ended tasks whose retention is over. Each function returns how many it has deleted.
local batch = require 'base.batch'
local indexes = require 'index.names'
local retention = require 'timer.retention'
local timers = require 'timer.timers'
local commit = require 'task.commit'
local fetch = require 'task.fetch'
local flags = require 'task.flags'
local life = require 'task.life'

local first_score = batch.first_score

local trim = {}

-- The indexes whose tasks count towards the cap.
local CAPPED = {'Cg', 'Xg', 'Ig'}

-- task trims a task or a run.
function trim.task(tx, task)
  -- The first release does not pin a task for its FailedRetention, which may not be over.
  if retention.after_failure(task) then
    life.apply_retention(tx, task)
  else
    life.remove(tx, task)
  end
  return task.gone and #task.seqs or 0
end

-- The first release leaves a task that another depends on under the cap. Writing it exempts it.
local function trim_unless_awaited(tx, task)
  if flags.has(task, flags.AWAITED) then
    commit.change(tx, task)
    return 0
  end
  return trim.task(tx, task)
end

local function trim_members(tx, index, seqs, trim_one)
  local trimmed = 0
  for _, run in ipairs(fetch.members(tx, index, seqs)) do
    trimmed = trimmed + trim_one(tx, run)
  end
  tx.steps_left = tx.steps_left - #seqs
  commit.flush(tx)
  return trimmed
end

-- surplus returns by how many tasks a type is over the cap.
local function surplus(tx, task_type)
  local total = 0
  for _, name in ipairs(CAPPED) do
    total = total + redis.call('ZCARD', indexes.named(tx, task_type, name).key)
  end
  return total - retention.CAP
end

-- capped_by_age returns a type's capped indexes, each with the end of its oldest task, the oldest first.
local function capped_by_age(tx, task_type)
  local capped = {}
  for i, name in ipairs(CAPPED) do
    local index = indexes.named(tx, task_type, name)
    capped[i] = {index = index, oldest = first_score(index.key) or math.huge}
  end
  table.sort(capped, function(a, b) return a.oldest < b.oldest end)
  return capped
end

-- surplus_due returns when the oldest task over the cap may go, or infinity.
local function surplus_due(tx, task_type)
  return surplus(tx, task_type) > 0 and capped_by_age(tx, task_type)[1].oldest + retention.CAP_GRACE or math.huge
end

-- trim_surplus takes tasks from the index that has the oldest, up to where another index has an older one.
local function trim_surplus(tx, task_type)
  local trimmed = 0
  while tx.steps_left > 0 and surplus_due(tx, task_type) <= tx.now do
    local capped = capped_by_age(tx, task_type)
    local index, before = capped[1].index, math.min(capped[2].oldest, tx.now - retention.CAP_GRACE)
    local seqs = batch.due_members(index.key, before, math.min(tx.steps_left, surplus(tx, task_type)))
    trimmed = trimmed + trim_members(tx, index, seqs, trim_unless_awaited)
    tx.steps_left = tx.steps_left - 5
  end
  return trimmed
end

-- type trims a type by its cap and by age, as far as the steps go, and sets its timer again.
function trim.type(tx, task_type)
  commit.flush(tx)
  local trimmed, next_at = trim_surplus(tx, task_type), math.huge
  for _, index in ipairs(indexes.of_type(tx, task_type)) do
    local limit = retention.age_limit(index)
    if limit then
      local seqs = batch.due_members(index.key, tx.now - limit, math.max(tx.steps_left, 1))
      trimmed = trimmed + trim_members(tx, index, seqs, trim.task)
      next_at = math.min(next_at, (first_score(index.key) or math.huge) + limit)
    end
  end
  -- No earlier than now, so that a long backlog takes turns with other timers.
  next_at = math.max(math.min(next_at, surplus_due(tx, task_type)), tx.now)
  timers.set(tx, 'T' .. task_type, next_at < math.huge and next_at)
  return trimmed
end

return trim
