-- Tasks in memory. A script loads tasks, changes them here, and commits.
--
-- A task's seq is its 14-digit number in the order of registration. Its record
-- and its body are fields of two hashes that hold a page of 1,000 neighbours.
--
--   body  created key\noptions\ncontent
--   key   three digits that name a bucket of the ID index, then type, shard key and ID
--use record

local PAGE, BUCKET = 11, 3

local BLANK = {
  attempts = 0, due = 0, at = 0, started = 0, since = 0, generation = 0,
  cause = '', marks = '', token = '', more = '',
}
BLANK.__index = BLANK

local loaded = {}

-- read_body returns when a task was created, its key and its options, or nil.
local function read_body(body)
  return match(body or '', '^(%d+) (%x%x%x[^\n]+)\n([^\n]*)\n')
end

-- salvage returns a Failed task in place of one whose record is unreadable, with
-- the settings that its body repeats, or false if nothing is left of it.
local function salvage(seq, record, likely_type)
  local body = gather('bodies:', PAGE, {seq})[1]
  if not record and not body then
    return false
  end
  local _, key, options = read_body(body)
  local settings = key and settings_of[match(key, '^...([^\31]*)') .. options]
  return setmetatable({
    seq = seq, state = FAILED, cause = 'damaged', due = now, at = now, unreadable = true,
    settings = settings or settings_of[likely_type or 'unknown'],
  }, BLANK)
end

-- load_tasks returns a task for each seq, or false where there is none.
local function load_tasks(seqs, likely_type)
  local tasks = gather('records:', PAGE, seqs)
  for i = 1, #seqs do
    local seq, text = seqs[i], tasks[i]
    local task = loaded[seq]
    if task == nil then
      local record = text and decoded[text]
      if record then
        -- Naming the fields that most scripts change sizes the table once.
        task = setmetatable({
          seq = seq, record = text, state = record.state, attempts = record.attempts,
          at = record.at, started = record.started, cause = record.cause, token = record.token,
        }, record)
      else
        task = salvage(seq, text, likely_type)
      end
      loaded[seq] = task
    end
    tasks[i] = task and not task.gone and task
  end
  return tasks
end

-- seq_of returns the seq that the ID index has for a key, or nil.
local function seq_of(key)
  return match(gather('ids:', BUCKET, {key})[1] or '', '^%d+$')
end
