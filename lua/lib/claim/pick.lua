-- pick(tx, worker, claim) starts tasks for a worker's free slots. The worker is a table of exchange.lua's arguments.
-- It reports whether it has found that no more are due. If not, it also returns the last ready queue that it found due, if any.
local const = require 'constants'
local batch = require 'base.batch'
local digits = require('base.number').digits
local moves = require 'index.moves'
local indexes = require 'index.names'
local commit = require 'task.commit'
local fetch = require 'task.fetch'
local life = require 'task.life'
local claims = require 'claim.claims'
local ready = require 'claim.ready'
local afford = require('read.describe').afford

local call, min = redis.call, math.min

-- A claim that needs more rounds than this is left to the next call.
local ROUNDS = 32

-- start_runs starts what it can of some tasks or runs from a ready queue, and returns how many tasks that is.
local function start_runs(tx, claim, runs)
  local started = 0
  for i = 1, #runs do
    local run = runs[i]
    if not run or run.state ~= const.WAITING or life.expire(tx, run) then
      tx.steps_left = tx.steps_left - 1
    elseif run.at > tx.now then
      -- The index is wrong, and the record decides.
      moves.enter(tx, indexes.index_of(tx, run), run.seqs, run.at)
    elseif tx.steps_left <= 0 or not afford(tx, run, claims.ATTACHMENTS) then
      break
    elseif not run.lane or require('lane.hooks').confirm(tx, run) then
      claims.start(tx, claim, run)
      started = started + #run.seqs
    elseif run.seqs[2] then
      started = started + start_runs(tx, claim, fetch.tasks(tx, run.seqs))
    end
  end
  return started
end

-- start_due starts the tasks with some seqs, which are the first of a ready queue.
local function start_due(tx, worker, claim, queue, seqs)
  local started = start_runs(tx, claim, fetch.members(tx, queue, seqs))
  moves.serve(tx, queue, started == #seqs and started or 0)
  worker.slots = worker.slots - started
  if queue.retries then
    worker.retry_slots = worker.retry_slots - started
  end
end

-- due_retries returns the seqs of the retries among the share tasks that are due first in two twin queues.
-- It reads the scores of only those first attempts that a retry could displace.
local function due_retries(tx, firsts, retries, share, retry_slots)
  local due = call('ZRANGE', retries.key, '-inf', digits[tx.now], 'BYSCORE', 'LIMIT', '0', digits[min(share, retry_slots)], 'WITHSCORES')
  local count, seqs = #due / 2, {}
  local rivals = count > 0 and call('ZRANGE', firsts.key, digits[share - count], digits[share - 1], 'WITHSCORES')
  for j = 1, count do
    -- The j-th retry takes the place of the j-th first attempt from the end.
    local rival = 2 * (count - j) + 1
    local lead = rivals[rival] and rivals[rival + 1] - due[2 * j] or 1
    if lead < 0 or lead == 0 and rivals[rival] < due[2 * j - 1] then
      break
    end
    seqs[j] = due[2 * j - 1]
  end
  return seqs
end

-- take starts the share tasks that are due first in a queue and, if it is given, its twin.
local function take(tx, worker, claim, queue, twin, share)
  if twin and worker.retry_slots > 0 then
    local firsts, retries = queue.retries and twin or queue, queue.retries and queue or twin
    local seqs = due_retries(tx, firsts, retries, share, worker.retry_slots)
    start_due(tx, worker, claim, retries, seqs)
    start_due(tx, worker, claim, firsts, #seqs < share and batch.due_members(firsts.key, tx.now, share - #seqs) or {})
  elseif not queue.retries or twin then
    local firsts = queue.retries and twin or queue
    start_due(tx, worker, claim, firsts, batch.due_members(firsts.key, tx.now, share))
  elseif worker.retry_slots > 0 then
    start_due(tx, worker, claim, queue, batch.due_members(queue.key, tx.now, min(share, worker.retry_slots)))
  end
end

local function is_fast(worker, queue)
  return string.find(worker.fast_types, const.SEPARATOR .. queue.type .. const.SEPARATOR, 1, true)
end

-- share_of returns how many of the worker's free slots go to the first of some types.
local function share_of(worker, types, queue)
  local share, batch_share = math.ceil(worker.slots / types), min(worker.slots, const.BATCH_SHARE)
  return share < batch_share and is_fast(worker, queue) and batch_share or share
end

-- share_out gives each type an equal share of the slots. A type's first attempts and its retries are in twin
-- queues, which count as one. Unless the list of queues is complete, a twin that is not in it may be due too.
local function share_out(tx, worker, claim, queues, complete)
  local listed, pairs_of_twins = {}, {}
  for i = 1, #queues do
    listed[queues[i]] = true
  end
  for i = 1, #queues do
    local queue = queues[i]
    if listed[queue] then
      local twin = indexes.named(tx, queue.type, queue.twin)
      local may_be_due = listed[twin] or not complete and call('ZSCORE', queue.ready_index, twin.id)
      local n = #pairs_of_twins
      pairs_of_twins[n + 1], pairs_of_twins[n + 2] = queue, may_be_due and twin or false
      listed[twin] = nil
    end
  end
  for i = 1, #pairs_of_twins, 2 do
    local queue = pairs_of_twins[i]
    local share = share_of(worker, (#pairs_of_twins - i + 1) / 2, queue)
    if share > 0 then
      take(tx, worker, claim, queue, pairs_of_twins[i + 1], share)
    end
  end
end

return function(tx, worker, claim)
  local last_found
  for round = 1, ROUNDS do
    if worker.slots == 0 or tx.bytes_left <= 0 or tx.steps_left <= 0 then
      break
    end
    if round > 1 or commit.may_ready_tasks(tx) then
      commit.flush(tx)
    end
    local queues, complete = ready.due_queues(tx, worker)
    last_found = queues[1]
    if not last_found then
      return true, nil
    elseif last_found.band > worker.last_band then
      break
    end
    share_out(tx, worker, claim, queues, complete)
  end
  return false, last_found
end
