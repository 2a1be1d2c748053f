-- Asks for a task's end to be published. Doing so twice is harmless.
--
-- key
--
-- Returns the task's seq, or '' if there is nothing to wait for.
local transaction = require 'base.transaction'
local commit = require 'task.commit'
local fetch = require 'task.fetch'
local flags = require 'task.flags'
local ENDED = require('task.record').ENDED

return transaction.script(function(tx)
  transaction.ignore_maxmemory(tx)
  local task = fetch.by_key(tx, tx.args[1])
  local open = task and not ENDED[task.state]
  if open and not flags.has(task, flags.WATCHED) then
    commit.change(tx, task)
    flags.set(task, flags.WATCHED, true)
  end
  commit.finish(tx)
  return open and task.seq or ''
end)
