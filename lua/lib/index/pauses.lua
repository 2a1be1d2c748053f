-- Paused scopes. A scope is a type, a separator and an executor, of which '' stands for all.
local SEPARATOR = require('constants').SEPARATOR
local transaction = require 'base.transaction'

local pauses = {}

function pauses.key(tx)
  return tx.prefix .. transaction.fenced_name(tx, 'pauses')
end

-- cover reports whether a pause covers the tasks of a type and an executor.
function pauses.cover(tx, task_type, executor)
  local paused = tx.paused
  if paused == nil then
    local scopes = redis.call('SMEMBERS', pauses.key(tx))
    paused = scopes[1] and {} or false
    for i = 1, #scopes do
      paused[scopes[i]] = true
    end
    tx.paused = paused
  end
  return paused and (paused[SEPARATOR] or paused[task_type .. SEPARATOR] or paused[SEPARATOR .. executor]
    or paused[task_type .. SEPARATOR .. executor])
end

return pauses
