-- Storing how attempts ended.
--
-- count    how many outcomes follow, each as:
--   token, seq
--   verdict  done (complete, with nothing more to store), or one of
--            complete, fail, retry, snooze and handback, and then:
--   cause    why it fails
--   delay    ms until it runs again
--   error    for its history, or ''
--   result   or ''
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

local function apply_outcome(task, verdict, cause, delay, text, result)
  if text ~= '' then
    add_history(task, text)
  end
  if result ~= '' then
    put_part(task, RESULT, result)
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
    finish(task, FAILED, cause)
  elseif verdict == 'handback' then
    admit(task, task.due, '')
  else
    admit(task, after(delay + 0), verdict)
  end
end

-- read_outcomes returns each outcome's seq, and where its arguments begin.
local function read_outcomes()
  local seqs, positions = {}, {}
  for i = 1, argument() + 0 do
    local at = arguments_read + 1
    seqs[i], positions[i] = ARGV[at + 1], at
    arguments_read = at + (ARGV[at + 2] == 'done' and 2 or 6)
  end
  return seqs, positions
end

-- store_outcomes returns a character for each outcome: the task's new state, or
-- '-' if the outcome was refused because its sender no longer owns the task.
local function store_outcomes(seqs, positions)
  local states, leaving = {}, memo(new_list)
  local tasks = fetch(seqs)
  for i = 1, #seqs do
    local task, at = tasks[i], positions[i]
    local owner, verdict = ARGV[at], ARGV[at + 2]
    leaving[owner][seqs[i]] = ''
    if task and task.token == owner then
      if verdict == 'done' then
        finish(task, COMPLETE, '')
      else
        apply_outcome(task, unpack(ARGV, at + 2, at + 6))
      end
      states[i] = task.state
    else
      states[i] = '-'
    end
  end
  for owner, its_seqs in pairs(leaving) do
    shrink_claim(owner, its_seqs)
  end
  return concat(states)
end
