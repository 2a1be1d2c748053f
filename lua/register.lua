-- Registers tasks, each unless its key is taken.
--
-- (guard)
-- then, for each task:
--   key, settings
--   timing   +delay in ms, or a time
--   content  the task's envelope and payload
--
-- Returns a character for each task: c, created; or d, a duplicate.
--use guard
--use fetch

local FIRST_SEQ = 10000000000000

local due_of = memo(function(timing)
  return sub(timing, 1, 1) == '+' and after(sub(timing, 2) + 0) or timing + 0
end)

local registered

-- The run that the next task can join, if it is like those.
local run

local function create(key, settings, due, content)
  registered = registered + 1
  local seq, large = string.format('%d', FIRST_SEQ + registered), #content > SMALL
  if run and not large and run.settings == settings and run.due == due then
    run.seqs[#run.seqs + 1] = seq
  else
    local task = setmetatable({seq = seq, seqs = {seq}, settings = settings}, BLANK)
    adopt(task)
    admit(task, due, '')
    if large then
      put_part(task, CONTENT, content)
      content = ''
    end
    run = not large and task
  end
  set_field(bodies, seq, digits[now] .. ' ' .. key .. '\n' .. settings.options .. '\n' .. content)
  set_field(ids, key, seq)
end

-- Redis searches a small hash from end to end, until one long value has made it a
-- real hash table. A page that is going to fill is better off as one from the start.
local function widen_page(number)
  local page = PREFIX .. 'records:' .. sub(digits[FIRST_SEQ + number], 1, PAGE)
  call('HSET', page, '', string.rep(' ', 65))
  call('HDEL', page, '')
end

-- taken_keys returns the set of keys that name a task. An entry of the ID index
-- whose task has vanished names none.
local function taken_keys(keys)
  local taken, known, seqs = {}, {}, {}
  for i, seq in ipairs(seqs_named(keys)) do
    if seq then
      known[#known + 1], seqs[#seqs + 1] = keys[i], seq
    end
  end
  for i, task in ipairs(load_tasks(seqs)) do
    taken[known[i]] = task and true
  end
  return taken
end

return (once(function()
  -- A first write that can grow, so that at maxmemory nothing is written.
  local before = call('INCRBY', KEYS[2], '0')
  registered = before

  local keys, outcomes, first = {}, {}, arguments_read + 1
  for at = first, #ARGV, 4 do
    keys[#keys + 1] = ARGV[at]
  end
  local taken = taken_keys(keys)
  for i, key in ipairs(keys) do
    if taken[key] then
      outcomes[i] = 'd'
    else
      local at = first + 4 * (i - 1)
      create(key, settings_of[ARGV[at + 1]], due_of[ARGV[at + 2]], ARGV[at + 3])
      taken[key], outcomes[i] = true, 'c'
    end
  end
  call('SET', KEYS[2], digits[registered])
  commit()
  if math.floor((before + 980) / 1000) < math.floor((registered + 980) / 1000) then
    widen_page(registered)
  end
  return concat(outcomes)
end))
