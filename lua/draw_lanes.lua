-- Draws held tasks of a type at random, which finds the lanes that hold most.
--
-- type
-- draws  how many tasks to look at
--
-- Returns the names of their lanes.
--use index
--use task

local task_type, draws = argument(), argument()

local names, seen = {}, {}
for _, task in ipairs(load_tasks(call('ZRANDMEMBER', indexes[task_type][HELD].key, draws) or {}, task_type)) do
  local name = task and task.settings.lane
  if name and not seen[name] then
    names[#names + 1], seen[name] = name, true
  end
end
return names
