-- Asks for a task's end to be published. Doing so twice is harmless.
--
-- key
--
-- Returns the task's seq, or '' if there is nothing to wait for.
--use fetch

ignore_maxmemory()
local task = fetch_key(argument())
local open = task and not ENDED[task.state]
if open and not marked(task, WATCHED) then
  change(task)
  set_mark(task, WATCHED, true)
end
commit()
return open and task.seq or ''
