-- Makes ended tasks wait again, with all their attempts.
--
-- (guard)
-- even if complete  1 or 0
-- plans             a word for each target: + if its dependencies are known to be met, else -,
--                   and then its due time, or nothing for now
-- (act)
--use act

local even_if_complete, plans = argument() == '1', {}
for met, due in string.gmatch(argument(), '([+-])(%d*)') do
  plans[#plans + 1] = {met = met == '+', due = whole(due) or now}
end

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
  local plan = plans[position]
  if not plan.met and (marked(task, DEPENDENCIES) or marked(task, string.upper(DEPENDENCIES))) then
    feature('dependencies').block(task, plan.due, true, step.batch)
  else
    admit(task, plan.due, '')
  end
  return 'ok'
end)
