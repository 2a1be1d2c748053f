-- What an operator does to tasks.
--
-- stage     which stage of a bulk operation this is: see stages.lua
-- batch     '', or the name under which a bulk operation puts off jobs until its end
-- in order  1 if no target may be acted on before an earlier one that has changed, else 0
-- count     how many targets follow, each as:
--   target    a task's key; or its seq, with
--   record    its record as the caller saw it when it matched a filter, or ''
--
-- The answer's first word is 1 if the batch has jobs, else 0. A word for each target
-- follows: missing, changed (since the caller saw it), or what the action returned:
-- ok, or why not, which is often the state.
--use once
--use fetch

-- The step of a bulk operation that this call is.
local step = {}

local function batch_key()
  return PREFIX .. 'batch:' .. step.batch
end

-- renew_batch reports whether the batch has jobs, and if so gives the caller another
-- minute before the compensation loop starts them.
local function renew_batch()
  local has_jobs = step.batch ~= '' and call('EXISTS', batch_key()) == 1
  if has_jobs then
    set_timer('B' .. step.batch, now + 60 * 1000)
  end
  return has_jobs
end

-- has_moved_on reports whether a task has started or ended since the caller saw its record.
-- Others need not wait for such a task, and a busy worker would keep them waiting for good.
local function has_moved_on(task, record)
  return task.state == RUNNING or ENDED[task.state] and not ENDED[sub(record, 1, 1)]
end

-- if_absent, if given, answers for a key that names no task.
local function act(action, if_absent)
  step.stage = argument() + 0
  step.batch = argument()
  local in_order, targets = argument() == '1', {}
  for i = 1, argument() + 0 do
    targets[i] = {name = argument(), record = argument()}
  end
  return (once(function()
    ignore_maxmemory()
    local seqs, words = {}, {}
    for _, target in ipairs(targets) do
      if target.record ~= '' then
        seqs[#seqs + 1] = target.name
      end
    end
    local tasks, stopped = fetch(seqs), false
    for i, target in ipairs(targets) do
      local task = target.record == '' and fetch_key(target.name) or tasks[i]
      if stopped then
        words[i] = 'changed'
      elseif not task then
        words[i] = if_absent and if_absent(target.name) or 'missing'
      elseif target.record ~= '' and target.record ~= task.record then
        words[i] = 'changed'
        stopped = in_order and not has_moved_on(task, target.record)
      else
        words[i] = action(task, i)
      end
    end
    commit()
    return (renew_batch() and '1 ' or '0 ') .. concat(words, ' ')
  end))
end
