-- Finds the tasks whose end nobody will be told of, mostly because it has come.
--
-- seqs...
--
-- Returns those seqs.
local transaction = require 'base.transaction'
local flags = require 'task.flags'
local load = require 'task.load'

return transaction.script(function(tx)
  local found = {}
  for i, task in ipairs(load.tasks(tx, tx.args)) do
    if not task or not flags.has(task, flags.WATCHED) then
      found[#found + 1] = tx.args[i]
    end
  end
  return found
end)
