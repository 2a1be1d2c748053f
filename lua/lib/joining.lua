-- How a registration with a mode joins an earlier one. Joined on demand.

local mode = modes()
local entries = mode.entries

local MOST_COLLECTED = 1000

-- prefetch reads the entries of a batch's keys, and their tasks, in few calls.
local function prefetch(keys)
  local seqs = {}
  for i, text in ipairs(gather('modes:', BUCKET, keys)) do
    local entry = mode.read_entry(text)
    entries[keys[i]] = entry
    if entry.seq ~= '0' then
      seqs[#seqs + 1] = entry.seq
    end
  end
  table.sort(seqs)
  fetch(seqs)
end

local function open(key, settings, due, content)
  local entry = mode.edit(settings.mode_key)
  local task = create(key, settings, due, content, '')
  entry.seq, entry.since, entry.id = task.seq, now, match(key, '[^\31]*$')
  return task
end

-- fall_due closes a task that is full, and makes it due as soon as its RunAt allows.
local function fall_due(task, timing)
  mode.close(task)
  admit(task, math.min(task.due, math.max(timing.at, now)), '')
end

-- collect adds a payload to a task, and says whether there was room for it.
local function collect(task, timing, item, content)
  local digest, bytes, limit = match(item, '^(%S+) (%d+) (%d+)$')
  local seen = mode.seen_key(task.seq)
  if call('HSETNX', seen, digest, '') == 0 then
    return true
  end
  local total = redis.pcall('HINCRBY', seen, 'bytes', bytes)
  if content and (type(total) ~= 'number' or total > limit + 0) then
    fall_due(task, timing)
    return false
  elseif content then
    call('APPEND', part_key(task, COLLECTED), sub(content, -bytes))
    if not marked(task, string.upper(COLLECTED)) then
      change(task)
      set_mark(task, string.upper(COLLECTED), true)
    end
    if call('HLEN', seen) > MOST_COLLECTED then
      fall_due(task, timing)
    end
  end
  return true
end

local function merge(task, key, settings, timing, item, content)
  if task and task.started == 0 and not ENDED[task.state] and not expire(task) then
    local id = entries[settings.mode_key].id
    if item == '' or collect(task, timing, item, content) then
      return 'm', id
    end
  end
  task = open(key, settings, math.max(timing.due, now), content)
  if item ~= '' then
    collect(task, timing, item)
  end
  return 'c'
end

-- capped applies Within. A task that is due already and stays so keeps its place,
-- or a key that keeps changing would never get to the end of a backlog.
local function capped(due, settings, since, due_already)
  if settings.within then
    due = math.min(due, math.max(since + settings.within, due_already))
  end
  return due == now and due_already or due
end

-- overtaken says whether an Update arrives after a later one of the same process,
-- as it can if its caller gave up waiting for it.
local function overtaken(stamp, newest)
  local process, number = match(stamp, '^(%w+):(%d+)$')
  local its_process, its_number = match(newest, '^(%w+):(%d+)$')
  return process and process == its_process and number + 0 < its_number + 0
end

local function replace(task, settings, due, content)
  local entry = entries[settings.mode_key]
  change(task)
  if task.started > 0 then
    mode.edit(settings.mode_key).since = now
    if settings.lane then
      lanes().leave(task)
    end
  end
  drop_parts(task, PARTS)
  task.settings, task.attempts, task.started, task.generation = settings, 0, 0, task.generation + 1
  write_body(task, task.seq, entry.since, entry.key, content)
  -- IgnoreAfter counts from the newest data, however long ago Within made the task due.
  task.since = math.min(due, now)
  admit(task, capped(due, settings, entry.since, math.min(task.due, now)), '')
  return 'u', entry.id
end

local function update(task, key, settings, timing, stamp, content)
  if task and overtaken(stamp, entries[settings.mode_key].stamp) then
    return 'u', entries[settings.mode_key].id
  end
  mode.edit(settings.mode_key).stamp = stamp
  if task and (task.state == WAITING or task.state == HELD) then
    -- The task keeps its ID, and with it its key.
    local entry = entries[settings.mode_key]
    entry.key = entry.key or select(2, read_body(gather('bodies:', PAGE, task.seqs)[1]))
    if entry.key then
      return replace(task, settings, timing.due, content)
    end
    finish(task, FAILED, 'damaged')
  elseif task and task.state == RUNNING then
    change(task)
    set_mark(task, SUPERSEDED, true)
    mode.edit(settings.mode_key).running = task.seq
  end
  open(key, settings, capped(timing.due, settings, now, now), content)
  entries[settings.mode_key].key = key
  return 'c'
end

-- register returns the outcome, and the ID of the task that was joined.
local function register(key, settings, timing, item, content)
  local seq = entries[settings.mode_key].seq
  local task = seq ~= '0' and fetch_one(seq)
  task = task and task.settings.mode_key == settings.mode_key and task
  if settings.mode == 'u' then
    return update(task, key, settings, timing, item, content)
  end
  return merge(task, key, settings, timing, item, content)
end

return {prefetch = prefetch, register = register}
