-- Registers tasks.
--
-- (the arguments of base/guard.lua)
-- (the groups of register/groups.lua)
--
-- Returns the result of groups.register.
local guard = require 'base.guard'
local commit = require 'task.commit'
local groups = require 'register.groups'

return guard.script(function(tx)
  local results = groups.register(tx, tx.args, tx.args_read + 1)
  commit.finish(tx)
  return results
end)
