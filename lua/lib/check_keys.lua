-- What must hold for each entry of each family of keys.
--use check_tasks

local function check_part(mark, seq)
  local task = task_at(seq)
  if not task or readable(task) and not marked(task, mark) then
    report('part', seq, 'has a part ' .. mark .. ' that no record names')
  end
end

local function index_named(id)
  local index_name, task_type = match(id, '^(.*)\31(.*)$')
  return index_name and indexes[task_type][index_name]
end

local function check_index(index)
  local first = first_score(index.key)
  if not first then
    report('count', nil, index.type .. ' lists its empty index ' .. index.name)
  elseif index.state == WAITING then
    local head = call('ZSCORE', heads_of(index), index.id)
    if not head or head + 0 > head_score(index, first) then
      report('route', nil, 'workers are not sent to route ' .. index.name .. ' of ' .. index.type .. ' in time')
    end
  elseif age_limit(index) and not call('ZSCORE', TIMERS, 'T' .. index.type) then
    report('timer', nil, 'nothing will trim ' .. index.type)
  end
end

-- check_running compares a type's count with its tasks in claims, unless there
-- are too many of those for one call.
local function check_running(task_type, counted)
  local seqs = {}
  for seq in string.gmatch(call('HLEN', CLAIMS) <= 2000 and concat(call('HVALS', CLAIMS)) or '', '%d+') do
    seqs[#seqs + 1] = seq
  end
  if #seqs > 2000 or call('HLEN', CLAIMS) > 2000 then
    return
  end
  for _, task in ipairs(load_tasks(seqs)) do
    if task and task.settings.type == task_type and (task.state == RUNNING or task.unreadable) then
      counted = counted - 1
    end
  end
  if counted ~= 0 then
    report('count', nil, 'the running tasks of ' .. task_type .. ' are miscounted')
  end
end

-- The keys that fence.lua leaves in the first release's way.
local FENCE_KEYS = {pauses = true, schedules = true}

local function check_fence()
  if not fenced then
    return
  end
  local whole_fence = call('ZSCORE', TIMERS, FENCE_TIMER)
  for name in pairs(FENCE_KEYS) do
    whole_fence = whole_fence and call('TYPE', PREFIX .. name).ok == 'string'
  end
  if not whole_fence then
    report('key', nil, 'the fence against the first release is incomplete in ' .. PREFIX)
  end
end

-- For each family of keys: its Redis type, and the check of one entry or of the whole key.
local FAMILIES = {
  records = {'hash'},
  bodies = {'hash', function(seq)
    if not gather('records:', PAGE, {seq})[1] then
      report('record', seq, 'has a body but no record')
    end
  end},
  parts = {'hash', function(seq)
    check_part(sub(suffix, 1, 1), seq)
  end},
  large = {'string', whole = function()
    check_part(string.upper(sub(suffix, 1, 1)), sub(suffix, 3))
  end},
  ids = {'hash', function(key, seq)
    if seq == ABSENT and not has_edges(key) or seq ~= ABSENT and (not task_at(seq) or (key_of(seq) or key) ~= key) then
      problems[#problems + 1] = {'id', key, 'the ID index names a task that is not there'}
    end
  end},
  index = {'zset', function(seq)
    local task = task_at(seq)
    if not task or readable(task) and index_of(task).id ~= suffix then
      report('index', seq, 'does not belong in index ' .. suffix)
    end
  end},
  directory = {'hash', function(index_name, size)
    local index = indexes[suffix][index_name]
    if not call('ZSCORE', TYPES, suffix) then
      report('count', nil, suffix .. ' is not listed as a type')
    elseif index.key then
      check_index(index)
    else
      check_running(suffix, whole(size) or -1)
    end
  end},
  types = {'zset', function(task_type)
    if call('EXISTS', directory_key(task_type)) == 0 then
      report('count', nil, task_type .. ' is listed as a type but has no tasks')
    end
  end},
  heads = {'zset', function(id)
    local route = index_named(id)
    if not route or not route.key or call('EXISTS', route.key) == 0 then
      report('route', nil, 'workers are sent to the empty route ' .. id)
    end
  end},
  claims = {'hash', function(token, seqs)
    if not call('ZSCORE', TIMERS, 'C' .. token) then
      report('claim', nil, 'claim ' .. token .. ' has no lease')
    end
    for seq in string.gmatch(seqs, '%d+') do
      local task = task_at(seq)
      -- A task that was set aside stays in its claim until its owner reports.
      if not task or task.token ~= token and task.cause ~= 'damaged' then
        report('claim', seq, 'does not belong in claim ' .. token)
      end
    end
  end},
  timers = {'zset', function(timer, at)
    local kind, subject, needed = sub(timer, 1, 1), sub(timer, 2), false
    if timer == FENCE_TIMER then
      needed = fenced
    elseif sub(at, 1, 1) == '-' then
      return report('timer', nil, 'timer ' .. timer .. ' has a negative time, and will never fire')
    elseif kind == 'C' then
      needed = call('HEXISTS', CLAIMS, subject) == 1
    elseif kind == 'L' then
      needed = lane_named[subject].arriving
    elseif kind == 'B' or kind == 'S' then
      needed = call('EXISTS', PREFIX .. (kind == 'B' and 'batch:' or 'schedule:') .. subject) == 1
    elseif kind == 'O' then
      -- It stays until a relay has seen that there is nothing left.
      needed = true
    elseif kind == 'P' then
      needed = task_at(subject)
    elseif kind == 'T' then
      needed = call('EXISTS', directory_key(subject)) == 1
    else
      local task = task_at(timer)
      needed = task and (task.unreadable or timer_of(task))
    end
    if not needed then
      report('timer', nil, 'timer ' .. timer .. ' has nothing to do')
    end
  end},
  lane = {'hash', whole = check_lane},
  line = {'zset', check_member},
  arrivals = {'zset', check_member},
  starts = {'list', expires = true},
  modes = {'hash', check_entry},
  seen = {'hash', whole = check_seen},
  needs = {'zset', check_need},
  edges = {'zset', check_edge},
  outbox = {'zset', whole = check_outbox},
  outboxes = {'hash', whole = check_relayed},
  jobs = {'list', whole = check_relayed},
  job = {'zset', whole = check_job},
  batch = {'list', whole = check_batch},
  schedule = {'hash', whole = check_schedule},
  schedules = {'zset', check_schedule},
  counters = {'hash', whole = check_fence},
  pauses = {'set'},
  tokens = {'set'},
  epoch = {'hash', expires = true},
  delays = {'string', expires = true},
  activity = {'hash', expires = true},
  lock = {'string', expires = true},
  guard = {'string', expires = true},
  handles = {'set', expires = true},
  worker = {'string', expires = true},
  workers = {'zset', expires = true},
}
