-- What a task's transitions do to its mode key. Joined on demand, as feature('modes').
--use mode

local unsaved = {}

local function write_entries()
  local family, emptied = {'modes:', BUCKET, {}}, {}
  for key in pairs(unsaved) do
    local entry = entries[key]
    if entry.seq == '0' and entry.running == '0' then
      emptied[#emptied + 1] = key
    else
      set_field(family, key, entry.seq .. ' ' .. entry.running .. ' ' .. digits[entry.since] .. ' ' .. entry.id .. ' ' .. entry.note)
    end
  end
  write_fields(family)
  delete_fields(family, emptied)
  unsaved = {}
end

-- edit returns a key's entry, which will be written.
local function edit(key)
  if not next(unsaved) then
    before_flush(write_entries)
  end
  unsaved[key] = true
  return entries[key]
end

local function is_newest(task)
  return entries[task.settings.mode_key].seq == task.seq
end

-- close lets no more registrations join a task.
local function close(task)
  if is_newest(task) then
    edit(task.settings.mode_key).seq = '0'
  end
  if task.settings.mode == COLLECT then
    call('UNLINK', seen_key(task.seq))
  end
end

local function start(task)
  if task.settings.mode ~= UPDATE and task.started == 0 then
    close(task)
  end
end

-- predecessor_runs checks the predecessor itself, so that a lost one holds nobody up.
local function predecessor_runs(task)
  local seq = entries[task.settings.mode_key].running
  local predecessor = seq ~= '0' and seq ~= task.seq and fetch_one(seq)
  return predecessor and predecessor.state == RUNNING or false
end

local function finish(task)
  if task.settings.mode ~= UPDATE then
    return start(task)
  end
  local key = task.settings.mode_key
  if entries[key].running == task.seq then
    edit(key).running = '0'
    local successor = entries[key].seq ~= '0' and fetch_one(entries[key].seq)
    if successor and marked(successor, BEHIND) then
      admit(successor, successor.due, '')
    end
  end
end

return {
  start = start, finish = finish, close = close, is_newest = is_newest, predecessor_runs = predecessor_runs,
  entries = entries, edit = edit, read_entry = read_entry, seen_key = seen_key,
}
