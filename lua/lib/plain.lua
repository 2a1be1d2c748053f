-- What the short ways to finish and to claim share. They take only tasks that have no
-- mark, mode, lane or IgnoreAfter, and change their records as text.
--use timers

-- A time with more digits is damage.
local LONGEST_TIME = 15

-- rewrite reads the records of tasks of one page, and asks successor what each
-- becomes. It returns the fields to set, and each new record after the number of
-- neighbours that share it; or nil if successor refuses any.
local function rewrite(page, seqs, successor)
  local count = #seqs
  local texts = call('HMGET', PREFIX .. 'records:' .. page, unpack(seqs))
  -- Lua grows a table slowly, so this one is made at its full size.
  local fields, runs, last, text, record = {unpack(seqs, 1, 2 * count)}, {0, ''}, 0, nil, nil
  for i = 1, count do
    if texts[i] ~= text then
      text = texts[i]
      record = text and successor(text)
      if not record then
        return nil
      end
      last = last + 2
      runs[last - 1] = 0
      runs[last] = record
    end
    runs[last - 1] = runs[last - 1] + 1
    fields[2 * i - 1] = seqs[i]
    fields[2 * i] = record
  end
  return fields, runs
end

-- plain_ending reads the options that end a plain task's settings. It returns the
-- retention, which is '' by default, and whether the ID is generated; or nil.
local function plain_ending(options)
  -- The retention of a Failed task has no bearing on a start or a success.
  options = match(options, '^\31f%-?%d+(.*)$') or options
  local retention, rest = match(options, '^\31r(%-?%d+)(.*)$')
  rest = rest or options
  if (rest == '' or rest == '\31g') and #(retention or '') <= LONGEST_TIME then
    return retention or '', rest ~= ''
  end
  return nil
end

-- running[type] is how the number of its running tasks has changed.
local running = {}

local function count_running()
  for task_type, growth in pairs(running) do
    local directory = PREFIX .. 'directory:' .. task_type
    local size = growth ~= 0 and redis.pcall('HINCRBY', directory, 'R', digits[growth])
    if size and (type(size) ~= 'number' or size <= 0) then
      call('HDEL', directory, 'R')
      if call('EXISTS', directory) == 0 then
        call('ZREM', PREFIX .. 'types', task_type)
        set_timer('T' .. task_type, nil)
      end
    end
  end
end
