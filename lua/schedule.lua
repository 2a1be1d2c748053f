-- Changes schedules, except those that another has changed since the caller read
-- them, and posts the messages of the ticks that the changes stand for.
--
-- (the arguments of base/guard.lua)
-- then, for each schedule:
--   name
--   seen        the revision that the caller read, or '' if there was none
--   revision    the new one, or '' to delete the schedule
--   definition  or '' to leave it as it is
--   state
--   next        when its timer is to fire, or '' for never
--   count       how many messages follow, each as: partition, message
--
-- Returns a character for each schedule: + if it has changed it, else -.
local guard = require 'base.guard'
local whole = require('base.number').whole
local transaction = require 'base.transaction'
local timers = require 'timer.timers'
local commit = require 'task.commit'
local mailbox = require 'mailbox.post'
local schedules = require 'manage.schedules'

local call = redis.call

local function read_changes(tx)
  local changes = {}
  for name in transaction.argument, tx do
    local read = tx.args_read
    local seen, revision, definition, state, next_tick, count = unpack(tx.args, read + 1, read + 6)
    tx.args_read = read + 6 + 2 * count
    changes[#changes + 1] = {
      name = name, seen = seen, revision = revision, definition = definition, state = state, next_tick = whole[next_tick],
      -- Where its messages lie in the arguments.
      first = read + 7, last = tx.args_read,
    }
  end
  return changes
end

-- At maxmemory a schedule can be paused, resumed or deleted, but registers nothing.
local function may_exceed_maxmemory(changes)
  for _, change in ipairs(changes) do
    if change.revision ~= '' and (change.definition ~= '' and change.next_tick or change.first < change.last) then
      return false
    end
  end
  return true
end

local function store(tx, change)
  local key = schedules.key(tx, change.name)
  local kind = call('TYPE', key).ok
  if kind ~= 'hash' and kind ~= 'none' then
    call('UNLINK', key)
  end
  call('HSET', key, 'revision', change.revision, 'state', change.state)
  if change.definition ~= '' then
    call('HSET', key, 'definition', change.definition)
    call('ZADD', schedules.names_key(tx), '0', change.name)
  end
end

local function post(tx, change)
  for at = change.first, change.last, 2 do
    -- The first release would fail on a registration half way through a batch of messages.
    mailbox.post(tx, transaction.fenced_name(tx, tx.args[at]), tx.args[at + 1])
  end
end

local function apply(tx, change)
  if change.revision == '' then
    call('UNLINK', schedules.key(tx, change.name))
    call('ZREM', schedules.names_key(tx), change.name)
  else
    store(tx, change)
  end
  timers.set(tx, 'S' .. change.name, change.next_tick)
end

return guard.script(function(tx)
  local changes, current, results = read_changes(tx), {}, {}
  if may_exceed_maxmemory(changes) then
    transaction.ignore_maxmemory(tx)
  end
  for i, change in ipairs(changes) do
    results[i] = '-'
    if (schedules.exists(tx, change.name) and schedules.read(tx, change.name) or '') == change.seen then
      results[i] = '+'
      current[#current + 1] = change
      post(tx, change)
    end
  end
  -- The tasks come first, so that no tick is lost if damaged data stops the script.
  tx.handlers = require 'mailbox.handlers'
  commit.flush(tx)
  for _, change in ipairs(current) do
    apply(tx, change)
  end
  commit.finish(tx)
  return table.concat(results)
end)
