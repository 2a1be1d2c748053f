-- settle(tx) settles the lanes that have been touched so far, which may touch others. Settling a
-- lane puts the right one of its tasks in a ready queue, or none. commit.lua does it before it writes.
local const = require 'constants'
local timers = require 'timer.timers'
local life = require 'task.life'
local load = require 'task.load'
local ENDED = require('task.record').ENDED
local lanes = require 'lane.state'
local members = require 'lane.members'

local HELD, RUNNING = const.HELD, const.RUNNING

-- waits_in reports whether a task that is first in a lane's queue is to stay there.
local function waits_in(lane, task)
  return task.state ~= RUNNING and not (task.settings.rule.kind == const.IGNORE_IF_RUNNING and lane.running > 0)
end

-- first_in_queue returns the task whose turn is next. On the way it ends the
-- tasks that find the lane taken and would rather be ignored than wait.
local function first_in_queue(tx, lane)
  while true do
    local seq = lane.first
    if seq == nil then
      seq = lanes.first_seq(lane)
    end
    lane.first = nil
    local task = seq and members.get(tx, lane, seq)
    if not seq or task and waits_in(lane, task) then
      return task
    elseif tx.steps_left <= 0 then
      -- The timer brings the lane back, as it does for arrivals.
      lane.arriving = true
      timers.set(tx, 'L' .. lane.name, tx.now)
      return nil
    elseif task and task.state ~= RUNNING then
      life.finish(tx, task, const.IGNORED, 'taken')
    else
      redis.call('ZREM', lane.queue, seq)
    end
    tx.steps_left = tx.steps_left - 1
  end
end

-- settle_lane takes the task or run that has the seq which is first in a lane's queue, if
-- there is one. It returns from when that task is to be offered, or false or nil if it is not.
local function settle_lane(tx, lane, first, seq)
  local parked = lane.parked ~= '' and members.get(tx, lane, lane.parked)
  if parked then
    members.offer_holder(tx, lane, parked)
  end
  local turn = first and lanes.turn_of(tx, lane, first)
  local front = turn and seq or ''
  local former = lane.front ~= '' and lane.front ~= front and members.get(tx, lane, lane.front)
  if former and former.state == const.WAITING then
    members.hold(tx, former)
  end
  lane.front = front
  lanes.save(lane, first)
  return turn
end

local function settle_alone(tx, lane)
  lane.unsettled = false
  local first = members.receive_arrivals(tx, lane) and first_in_queue(tx, lane)
  local turn = settle_lane(tx, lane, first, first and first.seq)
  if turn then
    members.offer(tx, first, turn)
  end
end

-- offer_each offers those tasks of a run that have a turn, one by one.
local function offer_each(tx, run, turns)
  local seqs = {}
  for _, seq in ipairs(run.seqs) do
    seqs[#seqs + 1] = turns[seq] and seq or nil
  end
  for _, task in ipairs(load.tasks(tx, seqs)) do
    members.offer(tx, task, turns[task.seq])
  end
end

-- settle_together settles the lanes whose first tasks make up a run, except those that have a
-- task to end or damage to repair. The tasks stay a run if the offer is the same for all of them.
local function settle_together(tx, run, lane_of)
  local seqs, names, turns, alike = run.seqs, load.lanes_of(run), {}, true
  -- A turn that has passed is nothing to a Held task, but a Waiting one may have an earlier place.
  local passed = run.state == HELD and tx.now or 0
  for i = 1, #seqs do
    local seq, turn = seqs[i], nil
    local lane = lane_of[seq]
    if lane.name == names[i] and waits_in(lane, run) then
      lane.unsettled = false
      turn = settle_lane(tx, lane, run, seq)
    end
    if turn then
      turns[seq] = turn
    end
    if not turn or turn > passed then
      alike = false
    end
  end
  if alike then
    tx.has_lane_runs = true
    members.offer(tx, run, 0)
  elseif next(turns) then
    offer_each(tx, run, turns)
  end
end

-- settle_runs loads the first task of each lane together, and settles what it can in runs.
-- lane.first is that task's seq, or false if there is none, until the lane is touched again.
local function settle_runs(tx, list)
  local seqs, lane_of, loaded = {}, {}, tx.tasks
  for i = 1, #list do
    local lane = list[i]
    if not lane.arriving then
      local seq = lanes.first_seq(lane) or false
      lane.first = seq
      if seq and loaded[seq] == nil and not lane_of[seq] then
        seqs[#seqs + 1] = seq
        lane_of[seq] = lane
      end
    end
  end
  -- Neighbours are read together, and only they can make up a run.
  table.sort(seqs)
  for _, run in ipairs(load.runs(tx, seqs)) do
    if run and run.seqs[2] and run.lane and not ENDED[run.state] then
      settle_together(tx, run, lane_of)
    end
  end
end

return function(tx)
  local list = tx.unsettled_lanes
  tx.unsettled_lanes = false
  if list[2] then
    settle_runs(tx, list)
  end
  for i = 1, #list do
    if list[i].unsettled then
      settle_alone(tx, list[i])
    end
  end
end
