-- Makes ended tasks wait again, with all their attempts.
--
-- (guard)
-- even if complete  1 or 0
-- due               a time, or '' for now
-- step              the ms by which each target is due later than the one before
-- batch             '', or a name under which to put off asking for their dependencies
-- (act)
--use act

local even_if_complete, due, step = argument() == '1', argument(), argument() + 0
local batch = argument()
due = due == '' and now or due + 0

return act(function(task, position)
  if not ENDED[task.state] or (task.state == COMPLETE and not even_if_complete) then
    return task.state
  elseif task.settings.mode == 'u' and not feature('modes').is_newest(task) then
    return 'superseded'
  end
  if task.state == COMPLETE then
    task.generation = task.generation + 1
    drop_parts(task, HISTORY .. PROGRESS)
  end
  drop_parts(task, RESULT)
  task.attempts, task.started, task.since = 0, 0, now
  local its_due = due + math.floor(step * (position - 1))
  if marked(task, DEPENDENCIES) or marked(task, string.upper(DEPENDENCIES)) then
    feature('dependencies').block(task, its_due, true, batch)
  else
    admit(task, its_due, '')
  end
  return 'ok'
end)
