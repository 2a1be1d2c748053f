-- Describes those of some lanes in which a policy holds a due task back.
--
-- names...
--
-- Returns a list for each: its name; the seq of the task whose turn is next; how many
-- due tasks wait; how many run; and the keys of some of its holders.
local const = require 'constants'
local digits = require('base.number').digits
local transaction = require 'base.transaction'
local body = require 'task.body'
local load = require 'task.load'
local lanes = require 'lane.state'

local function is_held_back(tx, seq)
  local task = load.tasks(tx, {seq})[1]
  return task and task.due <= tx.now and (task.state == const.HELD or task.at > tx.now)
end

-- waiting_in returns the seq of the task whose turn is next and how many are due, or nil if the lane is not busy.
local function waiting_in(tx, lane)
  local first, due = redis.call('ZRANGE', lane.queue, '0', '1'), redis.call('ZCOUNT', lane.queue, '-inf', digits[tx.now])
  if due > 0 and (first[2] or is_held_back(tx, first[1])) then
    return first[1], due
  elseif lane.parked ~= '' and is_held_back(tx, lane.parked) then
    return lane.parked, 1
  end
  return nil
end

return transaction.script(function(tx)
  local rows = {}
  for _, name in ipairs(tx.args) do
    local lane = lanes.get(tx, name)
    local next_seq, due = waiting_in(tx, lane)
    if next_seq then
      local row = {name, next_seq, due, lane.running}
      for _, seq in ipairs(lanes.some_holders(lane)) do
        row[#row + 1] = body.key_at(tx, seq)
      end
      rows[#rows + 1] = row
    end
  end
  return rows
end)
