-- One bounded step of the compensation loop: fires timers that are due.
--
-- A task whose lease has run out passes to the caller, in a claim of its own. That
-- fences the old owner at once. The caller then stores the failed attempt as any
-- owner would, with the task's own backoff and limit.
--
-- (guard)
-- lease  in ms, for that claim
--
-- Returns the answer, the time and the tasks taken over. The answer's words are:
-- the claim's token; 1 if it had to leave work for another step, else 0; the
-- microseconds until the next timer; and how many tasks were set aside, trimmed and ignored.
-- The names of the schedules that have a tick follow, each after a line break.
--use claiming
--use format

local lease = argument() + 0
local trimmed, ignored, ticking = 0, 0, {''}

local function trim(task)
  -- The first release does not pin a task for its FailedRetention, which may not be over.
  if failed_retention_of(task) then
    apply_retention(task)
  else
    remove(task)
  end
  trimmed = trimmed + (task.gone and #task.seqs or 0)
end

local function take_over(expired_token)
  local seqs, leaving = seqs_of_claim(expired_token), {}
  for i, task in ipairs(fetch(seqs)) do
    local held = task and task.token == expired_token
    if not held or afford(task, CONTENT) then
      leaving[#leaving + 1] = seqs[i]
      if held then
        own(task)
      end
    end
  end
  steps_left = steps_left - #seqs
  shrink_claim(expired_token, leaving[1] and concat(leaving, ' ') .. ' ' or '')
end

-- The first release leaves a task that another depends on under the cap. The commit exempts it.
local function trim_unless_awaited(task)
  if marked(task, AWAITED) then
    change(task)
  else
    trim(task)
  end
end

local function trim_members(index, seqs, trim_one)
  for _, task in ipairs(fetch_members(index, seqs, load_runs)) do
    trim_one(task)
  end
  steps_left = steps_left - #seqs
  flush()
end

-- trim_surplus drops the oldest tasks with generated IDs. It takes them from the
-- index whose head is oldest, up to where another index has an older one.
local function trim_surplus(task_type)
  while steps_left > 0 and surplus_due(task_type) <= now do
    local heads = {}
    for i, name in ipairs(CAPPED) do
      local index = indexes[task_type][name]
      heads[i] = {index = index, at = first_score(index.key) or math.huge}
    end
    table.sort(heads, function(a, b) return a.at < b.at end)
    local index, before = heads[1].index, math.min(heads[2].at, now - KEEP_AT_LEAST)
    trim_members(index, due_members(index.key, before, math.min(steps_left, surplus(task_type))), trim_unless_awaited)
    steps_left = steps_left - 5
  end
end

local function trim_type(task_type)
  flush()
  trim_surplus(task_type)
  local next_at = math.huge
  for _, index in ipairs(indexes_of_type(task_type)) do
    local limit = age_limit(index)
    if limit then
      trim_members(index, due_members(index.key, now - limit, math.max(steps_left, 1)), trim)
      next_at = math.min(next_at, (first_score(index.key) or math.huge) + limit)
    end
  end
  -- No earlier than now, so that a long backlog takes turns with other timers.
  next_at = math.max(math.min(next_at, surplus_due(task_type)), now)
  set_timer('T' .. task_type, next_at < math.huge and next_at or nil)
end

local function fire_tasks(seqs)
  for i, task in ipairs(fetch(seqs)) do
    local at = task and timer_of(task) or nil
    if not at or at > now then
      set_timer(seqs[i], at)
    elseif ENDED[task.state] then
      trim(task)
    elseif expire(task) then
      ignored = ignored + 1
    end
  end
end

local function wake_lane(name)
  set_timer('L' .. name, nil)
  feature('lanes').touch(name)
end

-- Leaving the messages for a relay sets the timer again, in case the caller fails to.
local function relay(suffix)
  local box = feature('dependencies').box
  set_timer('O' .. suffix, nil)
  box.leave_for_relay(box.here)
  box.leave_for_relay(box.here .. suffix)
end

local function start_batch(batch)
  feature('dependencies').start_batch(batch)
end

local function unpin(seq)
  local task = fetch_one(seq)
  set_timer('P' .. seq, nil)
  if task then
    pin(task, 0)
    trimmed = trimmed + (task.gone and 1 or 0)
  end
end

-- Go works out a schedule's ticks. Should the caller fail to, the timer fires again.
local function tick(name)
  set_timer('S' .. name, call('ZSCORE', schedules_key(), name) and now + lease or nil)
  ticking[#ticking + 1] = name
end

local FIRE = {B = start_batch, C = take_over, L = wake_lane, O = relay, P = unpin, S = tick, T = trim_type}

local answer, decided = once(function()
  ignore_maxmemory()
  local seqs, timers = {}, 250
  for _, timer in ipairs(due_timers(timers)) do
    timers = timers - 1
    -- Some steps are kept for what the timers set going.
    if steps_left <= 100 then
      timers = 0
      break
    end
    local fire = FIRE[sub(timer, 1, 1)]
    if fire then
      fire(sub(timer, 2))
    else
      seqs[#seqs + 1] = timer
    end
    steps_left = steps_left - (fire and 5 or 1)
  end
  fire_tasks(seqs)
  save_claim(lease)
  commit()
  local more = (timers == 0 or steps_left <= 0 or bytes_left <= 0) and '1' or '0'
  return concat({token, more, digits[next_timer()], digits[damaged], digits[trimmed], digits[ignored]}, ' ') .. concat(ticking, '\n')
end)

return {answer, now, describe(decided and claimed or reclaimed(match(answer, ';(%S+)')), CONTENT)}
