-- Tasks for a reader.
--use describe
--use pauses

-- show returns as many of the tasks as the reply has room for. Its answer has a
-- character for each task that it got to: -, missing; p, paused; or +. The second
-- result is the tasks that are in the reply.
local function show(tasks, parts)
  local shown, notes = {}, {}
  for i, task in ipairs(tasks) do
    if not task then
      notes[i] = '-'
    elseif afford(task, parts) then
      shown[#shown + 1], notes[i] = task, paused(task.settings.type, task.settings.executor) and 'p' or '+'
    else
      break
    end
  end
  return {concat(notes), now, describe(shown, parts)}, shown
end
