-- Tasks in memory. A script loads tasks, changes them here, and commits.
--
-- A task's seq is its 14-digit number in the order of registration. Its record
-- and its body are fields of two hashes that hold a page of 1,000 neighbours.
--
--   body  created key\noptions\ncontent
--   key   four digits that name a bucket of the ID index, then type, shard key and ID
--
-- Tasks that were registered together mostly have equal records all their lives.
-- Where nothing else tells them apart, one table stands for a run of them, so
-- that a batch costs little more Lua than one task. seqs lists them, and seq is
-- the first.
--use record

-- What the ID index has for a task that is not registered, and that others wait for.
local ABSENT = '?'

local BLANK = {
  attempts = 0, due = 0, at = 0, started = 0, since = 0, generation = 0,
  cause = '', marks = '', token = '', more = '',
}
BLANK.__index = BLANK

local loaded = {}

-- read_body returns when a task was created, its key and its options, or nil.
local function read_body(body)
  return match(body or '', '^(%d+) (%x%x%x%x[^\n]+)\n([^\n]*)\n')
end

local function key_of(seq)
  return (select(2, read_body(gather('bodies:', PAGE, {seq})[1])))
end

local function stored_key(task)
  task.key = task.key or key_of(task.seq)
  return task.key
end

-- salvage returns a Failed task in place of one whose record is unreadable, with
-- the settings that its body repeats, or false if nothing is left of it.
local function salvage(seq, record, likely_type)
  local body = gather('bodies:', PAGE, {seq})[1]
  if not record and not body then
    return false
  end
  local _, key, options = read_body(body)
  local settings = key and settings_of[match(key, '^....([^\31]*)') .. options]
  return setmetatable({
    seq = seq, seqs = {seq}, state = FAILED, cause = 'damaged', due = now, at = now, unreadable = true,
    settings = settings or settings_of[likely_type or 'unknown'],
  }, BLANK)
end

local function task_from(seq, text, likely_type)
  local record = text and decoded[text]
  if not record then
    return salvage(seq, text, likely_type)
  end
  return setmetatable({seq = seq, seqs = {seq}, record = text, state = record.state, at = record.at}, record)
end

local function cached_task(seq, text, likely_type)
  local task = loaded[seq]
  if task == nil then
    task = task_from(seq, text, likely_type)
    loaded[seq] = task
  end
  return task and not task.gone and task
end

-- load_tasks returns a task for each seq, or false where there is none.
local function load_tasks(seqs, likely_type)
  local tasks = gather('records:', PAGE, seqs)
  for i = 1, #seqs do
    tasks[i] = cached_task(seqs[i], tasks[i], likely_type)
  end
  return tasks
end

-- load_runs is load_tasks with one table for each run of like tasks. Runs are not
-- cached, so a script that has changed one flushes before it loads those tasks again.
local function load_runs(seqs, likely_type)
  local runs, texts, cache = {}, gather('records:', PAGE, seqs), loaded
  local run_text, members, size
  for i = 1, #seqs do
    local seq, text = seqs[i], texts[i]
    if text and text == run_text and cache[seq] == nil then
      size = size + 1
      members[size] = seq
    else
      local record = text and cache[seq] == nil and decoded[text]
      local task
      if record and record.marks == '' and record.settings.plain then
        task = task_from(seq, text)
        run_text, members, size = text, task.seqs, 1
      else
        task = cached_task(seq, text, likely_type)
        run_text = nil
      end
      runs[#runs + 1] = task
    end
  end
  return runs
end

-- seqs_of returns the seqs of a list of tasks, which the caller must not change.
local function seqs_of(tasks)
  if #tasks == 1 then
    return tasks[1].seqs
  end
  local all, n = {}, 0
  for i = 1, #tasks do
    local seqs = tasks[i].seqs
    for j = 1, #seqs do
      all[n + j] = seqs[j]
    end
    n = n + #seqs
  end
  return all
end

-- seqs_named returns the seq that each key names, ABSENT or false. It disbelieves an
-- entry of the ID index that leads to another key's task.
local function seqs_named(keys)
  local seqs, found, positions = gather('ids:', BUCKET, keys), {}, {}
  for i = 1, #keys do
    if seqs[i] and seqs[i] ~= ABSENT then
      found[#found + 1], positions[#positions + 1] = seqs[i], i
    end
  end
  for j, body in ipairs(gather('bodies:', PAGE, found)) do
    local _, key = read_body(body)
    if key and key ~= keys[positions[j]] then
      seqs[positions[j]] = false
    end
  end
  return seqs
end

local function seq_of(key)
  local seq = seqs_named({key})[1]
  return seq ~= ABSENT and seq
end
