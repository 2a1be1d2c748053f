-- Tasks as a script returns them.
--use parts

local bytes_left = 2 * 1024 * 1024

-- afford says whether the reply has room for one more task, and charges it for
-- the task's large parts.
local function afford(task, parts)
  if bytes_left <= 0 then
    return false
  end
  if task.marks ~= '' then
    for part in string.gmatch(parts, '.') do
      if marked(task, string.upper(part)) then
        bytes_left = bytes_left - (part_size(task, part) or 0)
      end
    end
  end
  return true
end

-- NEEDS is no stored part. It stands for a Blocked task's first unmet needs.
local NEEDS = 'n'

-- first_needs returns a line with how many needs are unmet, and one for each of the first.
local function first_needs(task)
  local key = PREFIX .. 'needs:' .. task.seq
  local count = redis.pcall('ZCOUNT', key, '0', '+inf')
  return type(count) == 'number' and digits[count] .. '\n'
    .. concat(call('ZRANGE', key, '0', '+inf', 'BYSCORE', 'LIMIT', '0', '5'), '\n')
end

-- describe returns a list of batches. Each has its seqs, as words; each record, after
-- the number of tasks that share it; the bodies; and a position, letter and value for
-- each of the named parts that the tasks have.
local function describe(tasks, parts)
  local seqs, records, values = seqs_of(tasks), {}, {}
  local position = 0
  for i = 1, #tasks do
    local task = tasks[i]
    position = position + #task.seqs
    records[2 * i - 1], records[2 * i] = #task.seqs, task.record or encode(task)
    if task.marks ~= '' then
      for part in string.gmatch(parts, '.') do
        local value = part == NEEDS and task.state == BLOCKED and first_needs(task) or get_part(task, part)
        if value and #value <= LARGEST then
          local n = #values
          values[n + 1], values[n + 2], values[n + 3] = position, part, value
        end
      end
    end
  end
  return {{concat(seqs, ' '), records, sound_bodies(gather('bodies:', PAGE, seqs)), values}}
end
