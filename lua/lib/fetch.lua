-- Loading tasks in a script that writes, and can therefore mend what it finds.
--use life

local damaged = 0

-- set_aside stores a salvaged task. With no record to go by, it looks for the
-- task's index and its parts.
local function set_aside(task)
  local home = indexes[task.settings.type][RUNNING]
  for _, index in ipairs(indexes_of_type(task.settings.type)) do
    if index.key and call('ZSCORE', index.key, task.seq) then
      home = index
    end
  end
  leave_index(home, task.seqs)
  set_timer(task.seq, nil)
  for part in string.gmatch(PARTS, '.') do
    set_mark(task, part, call('HEXISTS', part_page(task, part), task.seq) == 1)
    set_mark(task, string.upper(part), call('EXISTS', part_key(task, part)) == 1)
  end
  task.unreadable = nil
  adopt(task)
  if task.settings.lane then
    feature('lanes').recall(task)
  end
  -- It may be awaited. If it was blocked, that was under a token no later than this.
  set_mark(task, AWAITED, true)
  if call('EXISTS', PREFIX .. 'needs:' .. task.seq) == 1 then
    task.state, task.token = BLOCKED, digits[now_us]
  end
  finish(task, FAILED, 'damaged')
  damaged = damaged + 1
end

-- mended returns loaded tasks, with the unreadable ones set aside as Failed.
local function mended(tasks)
  for i = 1, #tasks do
    if tasks[i] and tasks[i].unreadable then
      set_aside(tasks[i])
    end
  end
  return tasks
end

local function fetch(seqs, likely_type)
  return mended(load_tasks(seqs, likely_type))
end

local function fetch_one(seq)
  local task = loaded[seq]
  if task and not task.unreadable then
    return not task.gone and task
  end
  return fetch({seq})[1]
end

-- fetch_keys returns the task that each key names, or false.
local function fetch_keys(keys)
  local tasks, seqs, positions = {}, {}, {}
  for i, seq in ipairs(seqs_named(keys)) do
    tasks[i] = false
    if seq and seq ~= ABSENT then
      seqs[#seqs + 1], positions[#positions + 1] = seq, i
    end
  end
  for j, task in ipairs(fetch(seqs, #keys == 1 and match(keys[1], '^....([^\31]*)') or nil)) do
    if task then
      task.key = keys[positions[j]]
      tasks[positions[j]] = task
    end
  end
  return tasks
end

local function fetch_key(key)
  return fetch_keys({key})[1]
end

-- fetch_members loads seqs that an index lists, with load. It takes out of the
-- index those that belong elsewhere, which would otherwise be found for ever.
local function fetch_members(index, seqs, load)
  local tasks, position = {}, 1
  for _, task in ipairs(mended(load(seqs, index.type))) do
    if task and index_of(task) == index then
      tasks[#tasks + 1] = task
    elseif task and task.record then
      leave_index(index, task.seqs)
    elseif not loaded[seqs[position]] then
      leave_index(index, {seqs[position]})
    end
    position = position + (task and #task.seqs or 1)
  end
  return tasks
end

--use features
