-- Reads tasks by their seqs.
--
-- letters  those of the attachments to return
-- type     the type under which they were listed
-- seqs...
--
-- Returns the result of show.with_blockers.
local transaction = require 'base.transaction'
local load = require 'task.load'
local show = require 'read.show'

return transaction.script(function(tx)
  local letters, task_type = tx.args[1], tx.args[2]
  return show.with_blockers(tx, load.tasks(tx, {unpack(tx.args, 3)}, task_type), letters)
end)
