-- Ends tasks as Complete without running them. A task that is not registered is
-- recorded as Complete if another waits for it.
--
-- (guard)
-- (act)
--use stages
--use create

-- An empty envelope and a payload of nil, in msgpack.
local NO_CONTENT = '\128\192'

local function complete_absent(key)
  if seqs_named({key})[1] ~= ABSENT then
    return nil
  end
  begin_creating()
  local task = create(key, settings_of[match(key, '^....([^\31]*)')], now, NO_CONTENT, '', true)
  task.key = key
  finish(task, COMPLETE, 'marked')
  write_changes()
  end_creating()
  return 'ok'
end

return act(function(task)
  if task.state == RUNNING then
    return task.state
  elseif comes_later(task) then
    return 'later'
  elseif task.state ~= COMPLETE then
    finish(task, COMPLETE, 'marked')
  end
  return 'ok'
end, complete_absent)
