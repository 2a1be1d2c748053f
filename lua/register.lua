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

local function create(key, settings, due, content)
  registered = registered + 1
  local seq = string.format('%d', FIRST_SEQ + registered)
  local task = setmetatable({
    seq = seq, settings = settings, state = WAITING, due = due, at = due, cause = '', token = '', record = false,
  }, BLANK)
  adopt(task)
  if #content > SMALL then
    put_part(task, CONTENT, content)
    content = ''
  end
  push_pair(bodies.sets[sub(seq, 1, PAGE)], seq, digits[now] .. ' ' .. key .. '\n' .. settings.options .. '\n' .. content)
  push_pair(ids.sets[sub(key, 1, BUCKET)], key, seq)
  admit(task, due, '')
end

-- taken_keys returns the set of keys that name a task. An entry of the ID index
-- whose task has vanished names none.
local function taken_keys(keys)
  local taken, known, seqs = {}, {}, {}
  for i, seq in ipairs(gather('ids:', BUCKET, keys)) do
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
  registered = call('INCRBY', KEYS[2], '0')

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
  return concat(outcomes)
end))
