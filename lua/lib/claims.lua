-- A claim is the tasks that one call has started, under one token and one lease.
-- A task's owner is whoever holds the token in its record.
--use guard
--use fetch
--use describe

local CLAIMS = PREFIX .. 'claims'

-- The token of this call's claim. No failover can issue it again, since it does
-- not come from a counter in Redis.
local token = sender .. '.' .. call_number .. '.' .. digits[now]
local claimed = {}

-- The parts that an attempt needs.
local CLAIM_PARTS = CONTENT .. COLLECTED .. CHECKPOINT

local function own(task)
  change(task)
  task.token = token
  claimed[#claimed + 1] = task
end

-- start begins a task's next attempt.
local function start(task)
  own(task)
  if task.settings.lane then
    feature('lanes').start(task)
  end
  if task.settings.mode then
    feature('modes').start(task)
  end
  task.state, task.attempts, task.at, task.started, task.cause = RUNNING, task.attempts + 1, now, now, ''
end

local function save_claim(lease)
  if claimed[1] then
    call('HSET', CLAIMS, token, concat(seqs_of(claimed), ' ') .. ' ')
    call('ZADD', TIMERS, digits[after(lease)], 'C' .. token)
  end
end

local function seqs_of_claim(claim_token)
  local seqs = {}
  for seq in string.gmatch(call('HGET', CLAIMS, claim_token) or '', '%d+') do
    seqs[#seqs + 1] = seq
  end
  return seqs
end

-- reclaimed returns what is left of the claim that a resent call first made.
local function reclaimed(claim_token)
  local tasks = {}
  for _, task in ipairs(load_tasks(seqs_of_claim(claim_token))) do
    if task and task.token == claim_token then
      tasks[#tasks + 1] = task
    end
  end
  return tasks
end

-- shrink_claim takes seqs out of a claim, and ends a claim that has none left.
local function shrink_claim(claim_token, seqs)
  local rest = call('HGET', CLAIMS, claim_token) or ''
  if rest == concat(seqs, ' ') .. ' ' then
    rest = ''
  else
    local leaving = {}
    for i = 1, #seqs do
      leaving[seqs[i]] = ''
    end
    rest = string.gsub(rest, '(%d+) ?', leaving)
  end
  if find(rest, '%d') then
    call('HSET', CLAIMS, claim_token, rest)
  else
    call('HDEL', CLAIMS, claim_token)
    set_timer('C' .. claim_token, nil)
  end
end
