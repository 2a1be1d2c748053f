-- Putting loaded tasks into this call's claim, and loading those of other claims.
--use once
--use claim
--use fetch
--use describe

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
    store_claim(concat(seqs_of(claimed), ' ') .. ' ', lease)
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
