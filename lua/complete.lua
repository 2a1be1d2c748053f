-- Ends tasks as Complete without running them.
--
-- (guard)
-- (act)
--use act

return act(function(task)
  if task.state == RUNNING then
    return task.state
  elseif task.state ~= COMPLETE then
    finish(task, COMPLETE, 'marked')
  end
  return 'ok'
end)
