-- The invariants of a task's record, body and attachments, and of the ID index.
local const = require 'constants'
local number = require 'base.number'
local index_of = require('index.names').index_of
local retention = require 'timer.retention'
local timers = require 'timer.timers'
local attachments = require 'task.attachments'
local body = require 'task.body'
local flags = require 'task.flags'
local ENDED = require('task.record').ENDED
local describe = require 'read.describe'
local dependency_keys = require 'dependency.keys'
local checks = require 'check.checks'

local call, sub = redis.call, string.sub
local report, task_at = checks.report, checks.task_at

local check = {}

-- The attachments that only the caller can check.
check.ATTACHMENTS = const.CONTENT .. const.COLLECTED .. const.DEPENDENCIES

local TASKS_PER_CALL = 125

local function has_record(tx, seq)
  return call('HEXISTS', tx.partition.records .. sub(seq, 1, const.PAGE_WIDTH), seq) == 1
end

local function check_index(tx, task)
  local index, seq = index_of(tx, task), task.seq
  if not index.key then
    if not string.find(call('HGET', tx.partition.claims, task.token) or '', seq, 1, true) then
      report(tx, 'claim', seq, 'is running but in no claim')
    end
  elseif (call('ZSCORE', index.key, seq) or -1) + 0 ~= task.at then
    report(tx, 'index', seq, 'is not where its record puts it in index ' .. index.name)
  end
  if call('HEXISTS', index.directory, index.name) == 0 then
    report(tx, 'count', seq, 'is not counted')
  end
  local timer = retention.timer_of(task)
  if timer and (timers.time_of(tx, seq) or -1) + 0 ~= timer then
    report(tx, 'timer', seq, 'lacks its timer')
  end
end

-- check_holds checks whatever can hold back a task that is neither Blocked nor ended.
local function check_holds(tx, task)
  if task.lane then
    require('check.lanes').task(tx, task)
  elseif (task.state == const.HELD) ~= flags.has(task, flags.PREDECESSOR_RUNNING) then
    report(tx, 'index', task.seq, 'is held back without a reason, or not held back with one')
  end
  if task.mode then
    require('check.modes').task(tx, task)
  end
end

local function check_task(tx, task)
  local seq, key = task.seq, body.key_at(tx, task.seq)
  if task.unreadable then
    return report(tx, 'record', seq, 'has an unreadable record')
  elseif not key then
    report(tx, 'body', seq, 'has an unreadable body')
  elseif body.seq_of(tx, key) ~= seq then
    report(tx, 'id', seq, 'is not in the ID index')
  end
  if seq - body.FIRST_SEQ > (number.whole[call('HGET', tx.counters, tx.seq_field)] or 0) then
    report(tx, 'count', seq, "is ahead of the partition's counter")
  end
  check_index(tx, task)
  require('check.dependencies').task(tx, task)
  if not ENDED[task.state] and task.state ~= const.BLOCKED then
    check_holds(tx, task)
  end
  for letter, is_large in attachments.stored(task, attachments.ALL) do
    if is_large and call('EXISTS', attachments.large_key(tx, task, letter)) == 0
      or not is_large and call('HEXISTS', attachments.page_key(tx, task, letter), seq) == 0 then
      report(tx, 'part', seq, 'lacks its part ' .. letter)
    end
  end
  if key then
    tx.shown[#tx.shown + 1] = task
  end
end

-- page checks some tasks of a page of records, from an offset on, and returns the next offset, or 0.
function check.page(tx, page, offset)
  local seqs, first = {}, offset + 0
  for position = first, math.min(first + TASKS_PER_CALL, body.PAGE_SIZE) - 1 do
    seqs[#seqs + 1] = page .. string.format('%03d', position)
  end
  for i, record in ipairs(call('HMGET', tx.partition.records .. page, unpack(seqs))) do
    local task = record and task_at(tx, seqs[i])
    if task and not describe.afford(tx, task, check.ATTACHMENTS) then
      return number.digits[first + i - 1]
    elseif task then
      check_task(tx, task)
    end
  end
  return number.digits[(first + #seqs) % body.PAGE_SIZE]
end

function check.body(tx, _, seq)
  if not has_record(tx, seq) then
    report(tx, 'record', seq, 'has a body but no record')
  end
end

local function check_attachment(tx, flag, seq)
  local task = task_at(tx, seq)
  if not task or checks.readable(task) and not flags.has(task, flag) then
    report(tx, 'part', seq, 'has a part ' .. flag .. ' that no record names')
  end
end

function check.small_attachment(tx, suffix, seq)
  check_attachment(tx, sub(suffix, 1, 1), seq)
end

function check.large_attachment(tx, suffix)
  check_attachment(tx, string.upper(sub(suffix, 1, 1)), sub(suffix, 3))
end

function check.id(tx, _, key, seq)
  local is_right
  if seq == body.ABSENT then
    is_right = dependency_keys.count_classes(tx, key) > 0
  else
    is_right = task_at(tx, seq) and (body.key_at(tx, seq) or key) == key
  end
  if not is_right then
    checks.report_key(tx, 'id', key, 'the ID index names a task that is not there')
  end
end

return check
