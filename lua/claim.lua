-- Claims one task now, whatever its due time.
--
-- (the arguments of base/guard.lua)
-- key
-- lease           in ms
-- executor        the worker's
-- handles, urls   1 if it has a handler for the type, and for tasks with a URL
--
-- Returns the answer, the time and the claimed task. The answer is ok and the
-- claim's token, or why not: missing, foreign, paused, taken, or the task's state.
local const = require 'constants'
local guard = require 'base.guard'
local transaction = require 'base.transaction'
local pauses = require 'index.pauses'
local commit = require 'task.commit'
local fetch = require 'task.fetch'
local flags = require 'task.flags'
local life = require 'task.life'
local ENDED = require('task.record').ENDED
local claims = require 'claim.claims'
local describe = require 'read.describe'

local argument = transaction.argument

-- refusal returns why a worker cannot start a task now, or nil.
local function refusal(tx, worker, task)
  if not task then
    return 'missing'
  end
  local settings = task.settings
  if not (settings.url and worker.urls or not settings.url and worker.handles and settings.executor == worker.executor) then
    return 'foreign'
  elseif task.state ~= const.WAITING and task.state ~= const.HELD or life.expire(tx, task) then
    return task.state
  elseif pauses.cover(tx, settings.type, settings.executor) then
    return 'paused'
  elseif flags.has(task, flags.PREDECESSOR_RUNNING) or task.lane and not require('lane.hooks').let_in(tx, task) then
    return ENDED[task.state] and task.state or 'taken'
  end
  return nil
end

local function claim_one(tx)
  local key, claim = argument(tx), claims.open(tx, argument(tx) + 0)
  local worker = {executor = argument(tx), handles = argument(tx) == '1', urls = argument(tx) == '1'}
  transaction.ignore_maxmemory(tx)
  local task = fetch.by_key(tx, key)
  local why_not = refusal(tx, worker, task)
  if not why_not then
    claims.start(tx, claim, task)
  end
  claims.save(tx, claim)
  commit.finish(tx)
  return why_not or 'ok ' .. claim.token
end

return guard.script(claim_one, function(tx, answer)
  return {answer, tx.now, describe.tasks(tx, claims.claimed(tx, answer, ' (%S+)'), claims.ATTACHMENTS)}
end)
