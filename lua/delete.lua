-- Deletes tasks that are not running.
--
-- (guard)
-- (act)
--use stages

return act(function(task)
  if task.state == RUNNING then
    return task.state
  elseif comes_later(task) then
    return 'later'
  end
  remove(task)
  return 'ok'
end)
