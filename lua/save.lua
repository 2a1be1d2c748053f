-- Stores a running task's checkpoint or progress for its owner.
--
-- (the arguments of base/guard.lua)
-- token, seq     the owner's, and the task's
-- letter, value  the attachment
--
-- Returns ok, or lost if the sender no longer owns the task.
local guard = require 'base.guard'
local transaction = require 'base.transaction'
local attachments = require 'task.attachments'
local commit = require 'task.commit'
local fetch = require 'task.fetch'

return guard.script(function(tx)
  local token, seq, letter, value = unpack(tx.args, tx.args_read + 1)
  transaction.ignore_maxmemory(tx)
  local task = fetch.one(tx, seq)
  local owned = task and task.token == token
  if owned then
    commit.change(tx, task)
    attachments.put(tx, task, letter, value)
  end
  commit.finish(tx)
  return owned and 'ok' or 'lost'
end)
