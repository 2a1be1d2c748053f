-- Stores a running task's checkpoint or progress for its owner.
--
-- (guard)
-- token, seq, part, value
--
-- Returns ok, or lost if the sender no longer owns the task.
--use once
--use fetch

local token, seq, part, value = argument(), argument(), argument(), argument()

return (once(function()
  ignore_maxmemory()
  local task = fetch({seq})[1]
  local owned = task and task.token == token
  if owned then
    change(task)
    put_part(task, part, value)
  end
  commit()
  return owned and 'ok' or 'lost'
end))
