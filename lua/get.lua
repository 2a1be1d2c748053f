-- Reads the task that a key names.
--
-- key
--
-- Returns the result of show.with_blockers.
local const = require 'constants'
local transaction = require 'base.transaction'
local attachments = require 'task.attachments'
local body = require 'task.body'
local load = require 'task.load'
local show = require 'read.show'

return transaction.script(function(tx)
  local key = tx.args[1]
  local seq = body.seq_of(tx, key)
  return show.with_blockers(tx, seq and load.tasks(tx, {seq}, body.type_in(key)) or {}, attachments.ALL .. const.NEEDS)
end)
