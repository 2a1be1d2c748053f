-- The invariants of dependencies, the outbox and schedules.
--use check_base
--use edge

local HERE = match(PREFIX, '{(%d+)')

-- quiet says whether no message or job of this partition is under way.
local function quiet()
  return call('EXISTS', PREFIX .. 'outboxes', PREFIX .. 'outboxes' .. FENCED_SUFFIX, PREFIX .. 'jobs') == 0
end

local function check_blocked(task)
  if (task.state == BLOCKED) ~= (call('EXISTS', needs_key(task.seq)) == 1) then
    report('dependency', task.seq, 'is blocked without a need, or not blocked with one')
  end
end

local function check_need(need, partition)
  local task = task_at(suffix)
  if not task then
    report('dependency', suffix, 'has needs but no record')
  elseif need == '' and partition == ASKING and call('EXISTS', PREFIX .. 'jobs') == 0 then
    report('dependency', suffix, 'has dependencies that no job will ask for')
  end
end

local function check_edge(edge)
  local class, key = match(suffix, '^(.)(.*)$')
  local seq = seqs_named({key})[1]
  local target = seq and seq ~= ABSENT and task_at(seq)
  if not (seq == ABSENT or target and (target.unreadable or marked(target, AWAITED))) then
    problems[#problems + 1] = {'dependency', key, 'it is awaited, and nothing says so'}
  elseif readable(target) and find(classes_met(target), class, 1, true) then
    report('dependency', seq, 'has ended without releasing a dependant')
  end
  local partition, waiter, token = match(edge, '^0*(%d+) (%d+) (%d*)$')
  local task = partition == HERE and task_at(waiter)
  if not partition or partition == HERE and quiet() and not (task and (task.token == token or task.cause == 'damaged')) then
    problems[#problems + 1] = {'dependency', key, 'it has an edge to a task that does not wait for it'}
  end
end

local function check_relayed()
  if not call('ZSCORE', TIMERS, suffix == '' and 'O' or 'O:' .. suffix) then
    report('outbox', nil, 'nothing will relay the outbox')
  end
end

local function check_outbox()
  if call('HEXISTS', PREFIX .. 'outboxes' .. (match(suffix, ':.*') or ''), suffix) == 0 then
    report('outbox', nil, 'the outbox for partition ' .. suffix .. ' is not listed')
  end
end

local function check_job()
  -- The last member of a job that has been put off is its batch's timer.
  local timer = call('ZRANGE', PREFIX .. 'job:' .. suffix, '-1', '-1')[1]
  if call('EXISTS', PREFIX .. 'jobs') == 0 and not (timer and call('ZSCORE', TIMERS, timer)) then
    report('outbox', nil, 'no job will drain job:' .. suffix)
  end
end

local function check_batch()
  if not call('ZSCORE', TIMERS, 'B' .. suffix) then
    check_job()
  end
end

local function check_schedule(name)
  name = name or suffix
  if call('HLEN', PREFIX .. 'schedule:' .. name) ~= 3 or not call('ZSCORE', schedules_key(), name) then
    report('schedule', nil, 'schedule ' .. name .. ' is incomplete')
  end
end
