-- Parts are the values that only some tasks have. A small part is a field of a
-- page, and is marked by its letter. A large one has a key of its own, and is
-- marked by the capital.
--use task

-- COLLECTED is the payloads that MergeBy has added to the one in the CONTENT.
local CONTENT, COLLECTED, CHECKPOINT, RESULT, HISTORY, PROGRESS = 'c', 'm', 'k', 'r', 'h', 'p'
local DEPENDENCIES, PARTS = 'd', 'cmkrhpd'

-- Nothing that dueq writes is larger, so a larger value is damage.
local LARGEST = 17 * 1024 * 1024

local function part_page(task, part)
  return PREFIX .. 'parts:' .. part .. ':' .. sub(task.seq, 1, PAGE)
end

local function part_key(task, part)
  return PREFIX .. 'large:' .. part .. ':' .. task.seq
end

-- part_size is the length of a large part, or nil if it is damaged.
local function part_size(task, part)
  local size = redis.pcall('STRLEN', part_key(task, part))
  return type(size) == 'number' and size <= LARGEST and size or nil
end

local function get_part(task, part)
  if marked(task, part) then
    return call('HGET', part_page(task, part), task.seq)
  elseif marked(task, string.upper(part)) then
    return part_size(task, part) and call('GET', part_key(task, part))
  end
  return false
end

-- drop_parts deletes those of a string of parts that the task has.
local function drop_parts(task, parts)
  if task.marks == '' then
    return
  end
  for part in string.gmatch(parts, '.') do
    if marked(task, part) then
      call('HDEL', part_page(task, part), task.seq)
      set_mark(task, part, false)
    elseif marked(task, string.upper(part)) then
      call('UNLINK', part_key(task, part))
      set_mark(task, string.upper(part), false)
    end
  end
end

local function put_part(task, part, value)
  drop_parts(task, part)
  if #value <= SMALL then
    call('HSET', part_page(task, part), task.seq, value)
    set_mark(task, part, true)
  else
    call('SET', part_key(task, part), value)
    set_mark(task, string.upper(part), true)
  end
end
