-- Deletes tasks that are not running.
--
-- (guard)
-- (act)
--use act

return act(function(task)
  if task.state == RUNNING then
    return task.state
  end
  remove(task)
  return 'ok'
end)
