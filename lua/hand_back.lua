-- Makes the timers of some schedules due again, for a worker that stops before it has fired them. Doing so twice is harmless.
--
-- names...
local transaction = require 'base.transaction'
local timers = require 'timer.timers'
local commit = require 'task.commit'
local schedules = require 'manage.schedules'

return transaction.script(function(tx)
  transaction.ignore_maxmemory(tx)
  for _, name in ipairs(tx.args) do
    if schedules.exists(tx, name) then
      timers.hasten(tx, 'S' .. name, tx.now)
    end
  end
  commit.finish(tx)
  return 'ok'
end)
