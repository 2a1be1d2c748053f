-- What the transitions of task.life do to a mode key. Each hook takes a task or a run that has a mode.
local const = require 'constants'
local fetch = require 'task.fetch'
local flags = require 'task.flags'
local life = require 'task.life'
local load = require 'task.load'
local entries = require 'mode.entries'

local UPDATE = const.UPDATE

local hooks = {}

-- close lets no more registrations join a task.
function hooks.close(tx, run)
  local seqs, keys = run.seqs, load.mode_keys_of(run)
  entries.load_all(tx, keys)
  for i = 1, #seqs do
    if entries.get(tx, keys[i]).seq == seqs[i] then
      entries.edit(tx, keys[i]).seq = '0'
    end
    if run.mode == const.COLLECT then
      redis.call('UNLINK', entries.seen_key(tx, seqs[i]))
    end
  end
end

-- close_merged closes a merged task that has not started yet. An Update's key stays open, for its successor.
local function close_merged(tx, run)
  if run.mode ~= UPDATE and run.started == 0 then
    hooks.close(tx, run)
  end
end

hooks.start = close_merged

-- predecessor_runs checks the predecessor itself, so that a lost one holds nobody up.
function hooks.predecessor_runs(tx, task)
  local seq = entries.get(tx, task.mode_key).running
  local predecessor = seq ~= '0' and seq ~= task.seq and fetch.one(tx, seq)
  return predecessor and predecessor.state == const.RUNNING or false
end

-- finish closes a merged task, or lets the successor of an Update start.
function hooks.finish(tx, run)
  if run.mode ~= UPDATE then
    return close_merged(tx, run)
  end
  -- Only a task that says so has a successor, unless it has lost its flags.
  local entry = (flags.has(run, flags.SUPERSEDED) or run.cause == 'damaged') and entries.get(tx, run.mode_key)
  if entry and entry.running == run.seq then
    entries.edit(tx, run.mode_key).running = '0'
    local successor = entry.seq ~= '0' and fetch.one(tx, entry.seq)
    if successor and flags.has(successor, flags.PREDECESSOR_RUNNING) then
      life.admit(tx, successor, successor.due, '')
    end
  end
end

return hooks
