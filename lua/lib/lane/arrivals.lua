-- An arrival is a CancelRunning or IgnoreIfRunning task. Its policy acts when it comes due, whether or not a slot is free.
local const = require 'constants'
local batch = require 'base.batch'
local number = require 'base.number'
local timers = require 'timer.timers'
local fetch = require 'task.fetch'
local life = require 'task.life'
local lanes = require 'lane.state'
local members = require 'lane.members'

local call = redis.call

local arrivals = {}

-- canceling_cursor returns how far an earlier script has got with canceling the holders:
-- a cursor, which is 0 if it has finished, or nil. No task starts while an arrival is
-- due, so what that script did counts for every newcomer that was due by then.
local function canceling_cursor(tx, lane, newcomer, due)
  local seq, at, cursor = string.match(call('HGET', lane.key, 'canceling') or '', '^(%d+) (%d+) (%d+)$')
  at = at and number.whole[at]
  return at and at <= tx.now and (due < at or due == at and seq == newcomer.seq) and cursor or nil
end

-- cancel_holders cancels a lane's holders for a CancelRunning newcomer that was due
-- at a time, as far as the steps go, and reports whether it got to all of them.
function arrivals.cancel_holders(tx, lane, newcomer, due)
  if lane.holders_canceled or lane.running + lane.resting == 0 then
    return true
  end
  local resumed = canceling_cursor(tx, lane, newcomer, due)
  local cursor = resumed
  while cursor ~= '0' and (not cursor or tx.steps_left > 0) do
    local found = call('HSCAN', lane.key, cursor or '0', 'COUNT', '100')
    local seqs = lanes.holders_among(found[2], 2)
    for _, holder in ipairs(fetch.tasks(tx, seqs)) do
      if members.includes(lane, holder) then
        life.cancel(tx, holder, 'superseded')
      end
    end
    cursor = found[1]
    tx.steps_left = tx.steps_left - 2 * math.max(#seqs - 1, 0)
  end
  if resumed or cursor ~= '0' then
    call('HSET', lane.key, 'canceling', newcomer.seq .. ' ' .. number.digits[tx.now] .. ' ' .. cursor)
  end
  lane.holders_canceled = cursor == '0'
  return lane.holders_canceled
end

-- become_newest cancels the CancelRunning task that was waiting before this one.
function arrivals.become_newest(tx, lane, task)
  local rival = lane.newest ~= '' and lane.newest ~= task.seq and members.get(tx, lane, lane.newest)
  if rival then
    life.cancel(tx, rival, 'superseded')
  end
  lane.newest = task.seq
end

-- arrive decides for a task that has come due. One that has more holders
-- to cancel than there are steps stays an arrival, for the next script.
local function arrive(tx, lane, task, due)
  local cancels = task.settings.rule.kind == const.CANCEL_RUNNING
  if cancels and not arrivals.cancel_holders(tx, lane, task, due) then
    return
  end
  call('ZREM', lanes.arrivals_key(tx, lane), task.seq)
  if cancels then
    arrivals.become_newest(tx, lane, task)
  elseif lane.running > 0 then
    return life.finish(tx, task, const.IGNORED, 'taken')
  end
  members.enqueue(tx, lane, task, task.seq)
end

-- receive decides for a lane's arrivals that are due, in order, and reports whether it got to all of them.
function arrivals.receive(tx, lane)
  local key = lanes.arrivals_key(tx, lane)
  while lane.arriving do
    local at, seq = batch.first_score(key)
    if not at or at > tx.now or tx.steps_left <= 0 then
      lane.arriving = at ~= nil
      timers.set(tx, 'L' .. lane.name, at)
      return not at or at > tx.now
    end
    tx.steps_left = tx.steps_left - 1
    local task = members.get(tx, lane, seq)
    if task and task.state == const.HELD then
      arrive(tx, lane, task, at)
    else
      call('ZREM', key, seq)
    end
  end
  return true
end

return arrivals
