-- The outbox carries messages to partitions, this one too, and long jobs onward
-- in small steps. Joined on demand, with dependencies.lua.
--
--   outbox:<address>  "number message", scored by the number
--   outboxes          the addresses that have messages: 1 if any is large, else 0
--   jobs              the jobs that have more to do
--
-- An address is a partition's number. In a fenced partition, messages that the first release
-- must not relay have FENCED_SUFFIX after it, and so have their own index and timer.
--
-- A message or a job is a letter for its kind, and its fields on lines.
--
-- A message's number is at least the microsecond of its writing, so a failover
-- that loses the counter does not issue it again.

local JOBS = PREFIX .. 'jobs'
local HERE = match(PREFIX, '{(%d+)')
-- How long whoever wrote a message has to deliver it, before the compensation loop does.
local HEAD_START = 1500

-- handlers[kind](messages) applies a list of messages. workers[kind](job, limit)
-- returns how many steps it took, and what is left of the job, if anything.
local handlers, workers = {}, {}
local posted, started, unfinished = memo(new_list), {}, {}
local job_steps, message_steps = 400, 400

local function outbox_key(address)
  return PREFIX .. 'outbox:' .. address
end

local function suffix_of(address)
  return match(address, ':.*') or ''
end

local function index_key(address)
  return PREFIX .. 'outboxes' .. suffix_of(address)
end

-- apply handles messages in order, as far as it has handlers and up to limit, and
-- returns how many. Those of one kind go together, and see what the others wrote.
local function apply(messages, limit)
  local done = 0
  while done < math.min(#messages, limit) do
    local kind, batch = sub(messages[done + 1], 1, 1), {}
    if not handlers[kind] then
      break
    end
    while done < math.min(#messages, limit) and sub(messages[done + 1], 1, 1) == kind do
      done = done + 1
      batch[#batch + 1] = sub(messages[done], 2)
    end
    handlers[kind](batch)
    write_changes()
  end
  return done
end

-- last_number returns a number that no message to an address has exceeded so far.
local function last_number(address)
  return math.max(whole(call('HGET', KEYS[2], 'to:' .. address)) or 0, now_us)
end

local function store(address, messages, skipped)
  local number = last_number(address)
  local members, large = {}, false
  for i = 1, #messages - skipped do
    local text, message = string.format('%d', number + i), messages[skipped + i]
    members[2 * i - 1], members[2 * i] = text, text .. ' ' .. message
    large = large or #message > 4 * SMALL
  end
  call_all('ZADD', outbox_key(address), members)
  call('HSET', KEYS[2], 'to:' .. address, digits[number + #messages])
  call(large and 'HSET' or 'HSETNX', index_key(address), address, large and '1' or '0')
end

local function leave_for_relay(address)
  if not find(to_relay, ',' .. address .. ',', 1, true) then
    to_relay = to_relay .. address .. ','
  end
  hasten_timer('O' .. suffix_of(address), now + HEAD_START)
end

local function work(job)
  local worker = workers[sub(job, 1, 1)]
  if worker and job_steps > 0 then
    local steps, rest = worker(sub(job, 2), job_steps)
    job_steps = job_steps - math.max(steps, 1)
    job = rest and sub(job, 1, 1) .. rest
  end
  if worker and job then
    unfinished[#unfinished + 1] = job
  end
end

local function store_unfinished()
  if unfinished[1] then
    call_all('RPUSH', JOBS, unfinished)
    unfinished = {}
    leave_for_relay(HERE)
  end
end

-- carry does what this script can of its own jobs and messages, and stores the rest.
local function carry()
  local jobs = started
  started = {}
  for _, job in ipairs(jobs) do
    work(job)
  end
  store_unfinished()
  local batches = posted
  posted = memo(new_list)
  for address, messages in pairs(batches) do
    local done = 0
    if address == HERE and call('EXISTS', outbox_key(HERE)) == 0 then
      done = apply(messages, message_steps)
      message_steps = message_steps - done
    end
    if done < #messages then
      store(address, messages, done)
      leave_for_relay(address)
    end
  end
end

local function post(address, message)
  table.insert(posted[address], message)
  courier = carry
end

local function start_job(job)
  started[#started + 1] = job
  courier = carry
end

-- resume_jobs gives each stored job a turn, as far as the steps go.
local function resume_jobs()
  for _ = 1, call('LLEN', JOBS) do
    if job_steps <= 0 then
      leave_for_relay(HERE)
      break
    end
    work(call('LPOP', JOBS))
  end
  store_unfinished()
end

local box = {
  here = HERE, handlers = handlers, workers = workers, key = outbox_key, index = index_key, jobs = JOBS,
  post = post, start_job = start_job, resume_jobs = resume_jobs, apply = apply, leave_for_relay = leave_for_relay,
  last_number = last_number,
}
