-- Deletes tasks that are not running.
--
-- (the arguments of base/guard.lua)
-- (the arguments of manage/act.lua)
local const = require 'constants'
local guard = require 'base.guard'
local life = require 'task.life'
local act = require 'manage.act'
local stages = require 'manage.stages'

local function delete(tx, task, step)
  if task.state == const.RUNNING then
    return task.state
  elseif stages.comes_later(tx, task, step) then
    return 'later'
  end
  life.remove(tx, task)
  return 'ok'
end

return guard.script(function(tx)
  return act(tx, delete)
end)
