-- Cancels tasks. One that is running is told to stop, and ends with its attempt.
--
-- (the arguments of base/guard.lua)
-- (the arguments of manage/act.lua)
local guard = require 'base.guard'
local life = require 'task.life'
local ENDED = require('task.record').ENDED
local act = require 'manage.act'
local stages = require 'manage.stages'

local function cancel(tx, task, step)
  if ENDED[task.state] then
    return task.state
  elseif stages.comes_later(tx, task, step) then
    return 'later'
  end
  life.cancel(tx, task, 'canceled')
  return 'ok'
end

return guard.script(function(tx)
  return act(tx, cancel)
end)
