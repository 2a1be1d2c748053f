-- What the scripts share with which an operator acts on tasks. Their last arguments are:
--
--   stage     which stage of a bulk operation this is: see stages.lua
--   batch     '', or the name under which a bulk operation defers jobs until its end
--   in order  1 if no target may be acted on before an earlier one that has changed, else 0
--   count     how many targets follow, each as:
--     target    a task's key; or its seq, with
--     record    its record as the caller saw it when it matched a filter, or ''
--
-- act(tx, action, if_absent) reads those, and returns the answer. Its first word is 1 if the batch has jobs, else 0.
-- A word for each target follows: missing, changed (since the caller saw it), or what the action returned.
--
-- action(tx, task, step, position) returns ok, or why not, which is often the task's state.
-- step has the stage and the batch. if_absent(tx, key), if it is given, may answer for a key that names no task.
local const = require 'constants'
local transaction = require 'base.transaction'
local timers = require 'timer.timers'
local commit = require 'task.commit'
local fetch = require 'task.fetch'
local record = require 'task.record'
local keys = require 'dependency.keys'

local argument, ENDED = transaction.argument, record.ENDED

-- How many ms a bulk operation has for its next step, before the compensation loop starts its batch.
local BATCH_TTL = 60 * 1000

-- renew_batch reports whether a batch has jobs, and if so gives the caller more time.
local function renew_batch(tx, batch)
  local has_jobs = batch ~= '' and redis.call('EXISTS', keys.batch(tx, batch)) == 1
  if has_jobs then
    timers.set(tx, 'B' .. batch, tx.now + BATCH_TTL)
  end
  return has_jobs
end

-- has_moved_on reports whether a task has started or ended since the caller saw its record.
-- Others need not wait for such a task, and a busy worker would keep them waiting for good.
local function has_moved_on(task, seen)
  return task.state == const.RUNNING or ENDED[task.state] and not ENDED[record.state_in(seen)]
end

return function(tx, action, if_absent)
  local step = {stage = argument(tx) + 0, batch = argument(tx)}
  local in_order, targets, seqs = argument(tx) == '1', {}, {}
  for i = 1, argument(tx) + 0 do
    targets[i] = {name = argument(tx), record = argument(tx)}
    if targets[i].record ~= '' then
      seqs[#seqs + 1] = targets[i].name
    end
  end

  transaction.ignore_maxmemory(tx)
  local tasks, words, stopped = fetch.tasks(tx, seqs), {}, false
  for i, target in ipairs(targets) do
    local task = target.record == '' and fetch.by_key(tx, target.name) or tasks[i]
    if stopped then
      words[i] = 'changed'
    elseif not task then
      words[i] = if_absent and if_absent(tx, target.name) or 'missing'
    elseif target.record ~= '' and target.record ~= task.record then
      words[i] = 'changed'
      stopped = in_order and not has_moved_on(task, target.record)
    else
      words[i] = action(tx, task, step, i)
    end
  end
  commit.finish(tx)
  return (renew_batch(tx, step.batch) and '1 ' or '0 ') .. table.concat(words, ' ')
end
