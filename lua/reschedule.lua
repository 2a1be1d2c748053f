-- Moves the due time of tasks that wait.
--
-- (guard)
-- due  a time, or '' for now at the latest
-- (act)
--use stages
--use pauses

local due = argument()

return act(function(task)
  if task.state == BLOCKED and due ~= '' then
    change(task)
    task.due, task.at = due + 0, due + 0
  elseif task.state ~= WAITING and task.state ~= HELD then
    return task.state
  elseif due ~= '' and due + 0 > task.due and comes_later(task) then
    -- Only a task that is postponed makes way for others.
    return 'later'
  elseif due ~= '' then
    admit(task, due + 0, task.cause)
  elseif paused(task.settings.type, task.settings.executor) then
    return 'paused'
  elseif task.due > now then
    admit(task, now, task.cause)
  end
  return 'ok'
end)
