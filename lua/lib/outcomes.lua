-- Storing how attempts ended.
--use outcome
--use claiming
--use history

local function apply_outcome(task, outcome, result, short_of_memory)
  local verdict = outcome.verdict
  if task.settings.lane then
    feature('lanes').catch_up(task)
  end
  if outcome.error ~= '' then
    -- A history that cannot be written must not keep a lost task from being recovered.
    pcall(add_failure, task, outcome.error, short_of_memory)
  end
  if result then
    put_part(task, RESULT, result)
  else
    drop_parts(task, RESULT)
  end
  if verdict == 'snooze' or verdict == 'handback' then
    task.attempts = math.max(task.attempts - 1, 0)
  end

  if verdict == 'complete' then
    finish(task, COMPLETE, '')
  elseif task.cause ~= '' then
    -- A running task has a cause only once it has been told to stop.
    finish(task, CANCELED, task.cause)
  elseif verdict == 'fail' then
    finish(task, FAILED, outcome.cause)
  elseif verdict == 'handback' then
    admit(task, task.due, '')
  else
    admit(task, after(outcome.delay + 0), verdict)
  end
end

-- store_outcomes stores those from first on, and loads their tasks with load. It returns
-- a character for each task: its new state, or '-' if the outcome was refused because
-- its sender no longer owns it.
local function store_outcomes(outcomes, first, load)
  local states = {}
  for i = first, #outcomes do
    local outcome = outcomes[i]
    -- Tasks with results cannot be one run, since each has its own.
    local results = outcome.results
    for j, task in ipairs(mended((results and load_tasks or load)(outcome.seqs))) do
      local owned = task and task.token == outcome.token
      if owned then
        apply_outcome(task, outcome, results and results[j], outcomes.short_of_memory)
      end
      states[#states + 1] = string.rep(owned and task.state or '-', task and #task.seqs or 1)
    end
  end
  leave_claims(outcomes, first, #outcomes)
  return concat(states)
end
