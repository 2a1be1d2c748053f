-- Stores outcomes outside a worker's exchange.
--
-- (guard)
-- (outcome)
-- shown  1 to have the first outcome's task returned as the outcome leaves it, else 0
--
-- Returns the outcomes' states, and what show does for that task.
--use outcomes
--use show

local outcomes = read_outcomes()
local shown = argument() == '1'

local function show_first()
  local seq = outcomes[1].seqs[1]
  load_tasks({seq})
  return show({shown and loaded[seq] or nil}, PARTS)
end

local tasks
local states = once(function()
  ignore_maxmemory()
  local states = store_outcomes(outcomes, 1, load_tasks)
  run_chores()
  -- Before the commit, which deletes a task that is not retained.
  tasks = show_first()
  commit()
  return states
end)

return {states, tasks or show_first()}
