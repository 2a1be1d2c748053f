-- How a registration with a mode joins an earlier one. Joined on demand.

local mode = feature('modes')
local entries = mode.entries

local MOST_COLLECTED = 1000

-- prefetch reads the entries of a batch's keys, and their tasks, in few calls.
local function prefetch(all_keys)
  local keys, seqs, listed = {}, {}, {}
  for _, key in ipairs(all_keys) do
    if not listed[key] and not rawget(entries, key) then
      keys[#keys + 1], listed[key] = key, true
    end
  end
  for i, text in ipairs(gather('modes:', BUCKET, keys)) do
    local entry = mode.read_entry(text)
    entries[keys[i]] = entry
    if entry.seq ~= '0' then
      seqs[#seqs + 1] = entry.seq
    end
  end
  fetch(seqs)
end

local function open(key, settings, due, content)
  local entry = mode.edit(settings.mode_key)
  local task = create(key, settings, due, content, '')
  entry.seq, entry.since, entry.id = task.seq, now, sub(key, 1, BUCKET) .. match(key, '[^\31]*$')
  return task
end

local function id_of(entry)
  return sub(entry.id, BUCKET + 1)
end

-- fall_due closes a task that is full, and makes it due as soon as its RunAt allows.
local function fall_due(task, timing)
  mode.close(task)
  admit(task, math.min(task.due, math.max(timing.at, now)), '')
end

-- collect adds a payload to a task, and says whether there was room for it. The
-- first is in the task's content already, so it comes without.
local function collect(task, timing, item, content)
  local digest, bytes, limit = match(item, '^(%S+) (%d+) (%d+)$')
  if call('HSETNX', mode.seen_key(task.seq), digest, '') == 0 then
    return true
  end
  local entry = mode.edit(task.settings.mode_key)
  local count, total = match(content and entry.note or '', '^(%d+):(%d+)$')
  count = (count or 0) + 1
  total = (total or 0) + bytes
  if content and total > limit + 0 then
    fall_due(task, timing)
    return false
  end
  entry.note = digits[count] .. ':' .. digits[total]
  if content then
    call('APPEND', part_key(task, COLLECTED), sub(content, -bytes))
    if not marked(task, string.upper(COLLECTED)) then
      change(task)
      set_mark(task, string.upper(COLLECTED), true)
    end
  end
  if count >= MOST_COLLECTED then
    fall_due(task, timing)
  end
  return true
end

local function merge(task, key, settings, timing, item, content)
  if task and task.started == 0 and not ENDED[task.state] and not expire(task) then
    local id = id_of(entries[settings.mode_key])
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
-- as it can if its caller gave up waiting for it. A stamp is a process's 10
-- characters and a number.
local function overtaken(stamp, newest)
  return sub(stamp, 1, 10) == sub(newest, 1, 10) and tonumber(sub(stamp, 11)) < (tonumber(sub(newest, 11)) or 0)
end

-- renew makes a task that is being replaced a new piece of work.
local function renew(task, entry, settings)
  change(task)
  if task.started > 0 then
    entry.since = now
    if settings.lane then
      feature('lanes').leave(task)
    end
  end
  drop_parts(task, PARTS)
  task.settings, task.attempts, task.started, task.generation = settings, 0, 0, task.generation + 1
end

local function replace(task, entry, key, settings, asked_due, content)
  -- No handler has seen a task that has never started or been rerun, so mostly
  -- only its body need change.
  local unseen = task.started == 0 and task.since == 0 and task.marks == '' and task.settings == settings
    and #content <= SMALL and not settings.ignore_after
  if not unseen then
    renew(task, entry, settings)
    -- IgnoreAfter counts from the newest data, however long ago Within made the task due.
    task.since = settings.ignore_after and math.min(asked_due, now) or 0
  end
  -- The task keeps its ID, and with it its key.
  entry.key = entry.key or sub(entry.id, 1, BUCKET) .. sub(key, BUCKET + 1, BUCKET - #entry.id - 1) .. id_of(entry)
  write_body(task, task.seq, entry.since, entry.key, content)
  local due = capped(asked_due, settings, entry.since, math.min(task.due, now))
  if not unseen or due ~= task.due then
    admit(task, due, '')
  end
end

local function update(task, key, settings, timing, stamp, content)
  local entry = mode.edit(settings.mode_key)
  if task and overtaken(stamp, entry.note) then
    return 'u', id_of(entry)
  end
  entry.note = stamp
  if task and (task.state == WAITING or task.state == HELD) then
    replace(task, entry, key, settings, timing.due, content)
    return 'u', id_of(entry)
  elseif task and task.state == RUNNING then
    change(task)
    set_mark(task, SUPERSEDED, true)
    entry.running = task.seq
  end
  open(key, settings, capped(timing.due, settings, now, now), content)
  entry.key = key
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
