-- Draws held tasks of a type at random, which finds the lanes that hold most.
--
-- type
-- draws  how many tasks to look at
--
-- Returns the names of their lanes.
local const = require 'constants'
local transaction = require 'base.transaction'
local indexes = require 'index.names'
local load = require 'task.load'

return transaction.script(function(tx)
  local task_type, draws = unpack(tx.args)
  local seqs = redis.call('ZRANDMEMBER', indexes.named(tx, task_type, const.HELD).key, draws) or {}
  local names, seen = {}, {}
  for _, task in ipairs(load.tasks(tx, seqs, task_type)) do
    if task and task.lane and not seen[task.lane] then
      names[#names + 1] = task.lane
      seen[task.lane] = true
    end
  end
  return names
end)
