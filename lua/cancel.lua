-- Cancels tasks. One that is running is told to stop, and ends with its attempt.
--
-- (guard)
-- (act)
--use act

return act(function(task)
  if ENDED[task.state] then
    return task.state
  end
  cancel(task, 'canceled')
  return 'ok'
end)
