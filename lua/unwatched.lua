-- Finds the tasks whose end nobody will be told of, mostly because it has come.
--
-- seqs...
--
-- Returns those seqs.
--use task

local found = {}
for i, task in ipairs(load_tasks(ARGV)) do
  if not task or not marked(task, WATCHED) then
    found[#found + 1] = ARGV[i]
  end
end
return found
