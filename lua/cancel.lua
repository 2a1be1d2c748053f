-- Cancels tasks. One that is running is told to stop, and ends with its attempt.
--
-- (guard)
-- (act)
--use stages

return act(function(task)
  if ENDED[task.state] then
    return task.state
  elseif comes_later(task) then
    return 'later'
  end
  cancel(task, 'canceled')
  return 'ok'
end)
