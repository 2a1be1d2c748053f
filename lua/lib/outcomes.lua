-- Storing how attempts ended.
--
-- count    how many outcomes follow, each as:
--   token
--   verdict  complete, fail, retry, snooze or handback
--   cause    why it fails
--   delay    ms until it runs again
--   error    for its history, or ''
--   result   or ''
--   n, seqs  the tasks that it is for: only one, if there is an error or a result
--use claims

local HISTORY_LENGTH = 10

local function add_history(task, text)
  local entries = {}
  for entry in string.gmatch(get_part(task, HISTORY) or '', '[^\30]+') do
    entries[#entries + 1] = entry
  end
  entries[#entries + 1] = concat({digits[task.attempts], digits[task.started], digits[now], text}, ' ')
  put_part(task, HISTORY, concat(entries, '\30', math.max(1, #entries - HISTORY_LENGTH + 1)))
end

local function apply_outcome(task, outcome)
  local verdict = outcome.verdict
  if task.settings.lane then
    feature('lanes').catch_up(task)
  end
  if outcome.error ~= '' then
    -- A history that cannot be written must not keep a lost task from being recovered.
    pcall(add_history, task, outcome.error)
  end
  if outcome.result ~= '' then
    put_part(task, RESULT, outcome.result)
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

local function read_outcomes()
  local outcomes = {}
  for i = 1, argument() + 0 do
    local token, verdict, cause, delay, text, result, n = unpack(ARGV, arguments_read + 1, arguments_read + 7)
    local seqs = {unpack(ARGV, arguments_read + 8, arguments_read + 7 + n)}
    outcomes[i] = {token = token, verdict = verdict, cause = cause, delay = delay, error = text, result = result, seqs = seqs}
    arguments_read = arguments_read + 7 + n
  end
  return outcomes
end

-- store_outcomes loads tasks with load, and returns a character for each: its new
-- state, or '-' if the outcome was refused because its sender no longer owns it.
local function store_outcomes(outcomes, load)
  local states, leaving = {}, {}
  for _, outcome in ipairs(outcomes) do
    for _, task in ipairs(mended(load(outcome.seqs))) do
      local owned = task and task.token == outcome.token
      if owned then
        apply_outcome(task, outcome)
      end
      states[#states + 1] = string.rep(owned and task.state or '-', task and #task.seqs or 1)
    end
    leaving[outcome.token] = leaving[outcome.token] or {}
    table.insert(leaving[outcome.token], outcome)
  end
  for owner, its_outcomes in pairs(leaving) do
    shrink_claim(owner, seqs_of(its_outcomes))
  end
  return concat(states)
end
