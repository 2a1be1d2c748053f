-- Checks some entries of one key against the invariants. It writes nothing, and
-- each call sees one instant, so work that goes on meanwhile raises no alarm.
--
-- name    the key, without the partition's prefix
-- cursor  0, or what the last call returned
--
-- Returns the next cursor, which is 0 at the key's end; for each problem, a kind,
-- the key of the task or '', and a description; and the tasks of a page of
-- records, whose contents only the caller can check.
--use describe
--use retention

local name, cursor = argument(), argument()
local KEY, CLAIMS = PREFIX .. name, PREFIX .. 'claims'
local family, suffix = match(name, '^(%l*):?(.*)$')
local problems, shown = {}, {}

local function key_of(seq)
  return select(2, read_body(gather('bodies:', PAGE, {seq})[1]))
end

local function report(kind, seq, text)
  problems[#problems + 1] = {kind, seq and key_of(seq) or '', seq and 'task ' .. seq .. ' ' .. text or text}
end

local function task_at(seq)
  return load_tasks({seq})[1]
end

-- readable says whether a task's record can be compared with anything. One that
-- cannot is reported once, from its page.
local function readable(task)
  return task and not task.unreadable
end

local function check_place(task)
  local index, seq = index_of(task), task.seq
  if not index.key then
    if not find(call('HGET', CLAIMS, task.token) or '', seq, 1, true) then
      report('claim', seq, 'is running but in no claim')
    end
  elseif (call('ZSCORE', index.key, seq) or -1) + 0 ~= task.at then
    report('index', seq, 'is not where its record puts it in index ' .. index.name)
  end
  if call('HEXISTS', directory_key(index.type), index.name) == 0 then
    report('count', seq, 'is not counted')
  end
  local timer = timer_of(task)
  if timer and (call('ZSCORE', TIMERS, seq) or -1) + 0 ~= timer then
    report('timer', seq, 'lacks its timer')
  end
end

local function check_task(task)
  local seq, key = task.seq, key_of(task.seq)
  if task.unreadable then
    return report('record', seq, 'has an unreadable record')
  elseif not key then
    report('body', seq, 'has an unreadable body')
  elseif seq_of(key) ~= seq then
    report('id', seq, 'is not in the ID index')
  end
  if seq - 10000000000000 > (whole(call('GET', KEYS[2])) or 0) then
    report('count', seq, "is ahead of the partition's counter")
  end
  check_place(task)
  for part in string.gmatch(PARTS, '.') do
    if marked(task, part) and call('HEXISTS', part_page(task, part), seq) == 0
      or marked(task, string.upper(part)) and call('EXISTS', part_key(task, part)) == 0 then
      report('part', seq, 'lacks its part ' .. part)
    end
  end
  if key then
    shown[#shown + 1] = task
  end
end

local function check_page()
  local seqs, first = {}, cursor + 0
  for offset = first, math.min(first + 249, 999) do
    seqs[#seqs + 1] = suffix .. string.format('%03d', offset)
  end
  for i, record in ipairs(gather('records:', PAGE, seqs)) do
    local task = record and task_at(seqs[i])
    if task and not afford(task, CONTENT) then
      return digits[first + i - 1]
    elseif task then
      check_task(task)
    end
  end
  return digits[(first + #seqs) % 1000]
end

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
    local head = call('ZSCORE', HEADS, index.id)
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

-- For each family of keys: its Redis type, and the check of one entry.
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
  large = {'string', function()
    check_part(string.upper(sub(suffix, 1, 1)), sub(suffix, 3))
  end},
  ids = {'hash', function(key, seq)
    if not task_at(seq) or (key_of(seq) or key) ~= key then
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
  timers = {'zset', function(timer)
    local kind, subject, needed = sub(timer, 1, 1), sub(timer, 2), false
    if kind == 'C' then
      needed = call('HEXISTS', CLAIMS, subject) == 1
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
  seq = {'string'},
  pauses = {'set'},
  lock = {'string', expires = true},
  guard = {'string', expires = true},
  handles = {'set', expires = true},
  worker = {'string', expires = true},
  workers = {'zset', expires = true},
}

local function check_key()
  local kind, rules = call('TYPE', KEY).ok, FAMILIES[family]
  if kind == 'none' then
    return '0'
  elseif not rules or kind ~= rules[1] then
    report('key', nil, 'unexpected ' .. kind .. ' ' .. KEY)
  elseif rules.expires and call('PTTL', KEY) == -1 then
    report('key', nil, KEY .. ' never expires')
  elseif family == 'records' then
    return check_page()
  elseif rules[2] and kind == 'string' then
    rules[2]()
  elseif rules[2] then
    local step = call(kind == 'hash' and 'HSCAN' or 'ZSCAN', KEY, cursor, 'COUNT', family == 'claims' and '5' or '250')
    for i = 1, #step[2], 2 do
      rules[2](step[2][i], step[2][i + 1])
    end
    return step[1]
  end
  return '0'
end

return {check_key(), now, describe(shown, CONTENT), problems}
