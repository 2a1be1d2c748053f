-- Registers tasks. Each is created, unless its key is taken or its mode lets it
-- join another.
--
-- (guard)
-- then, for each task:
--   key, settings
--   timing   +delay in ms, @time, or both for the later of them
--   item     for MergeBy, its payload's digest and size and the size limit; for an
--            Update, its stamp; else ''
--   content  the task's envelope and payload
--
-- Returns a character for each task: c, created; d, a duplicate; m, merged; or
-- u, updated. The IDs of the tasks that were joined follow, as words.
--use guard
--use create

local STRIDE = 5

local timings = memo(function(text)
  local delay, at = match(text, '^%+(%d+)'), (match(text, '@(%d+)') or 0) + 0
  return {at = at, due = math.max(delay and after(delay + 0) or 0, at)}
end)

local joining = on_demand(function()
  --use joining
end)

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
  begin_creating()
  local keys, mode_keys, first = {}, {}, arguments_read + 1
  for at = first, #ARGV, STRIDE do
    local mode_key = settings_of[ARGV[at + 1]].mode_key
    if mode_key then
      mode_keys[#mode_keys + 1] = mode_key
    else
      keys[#keys + 1] = ARGV[at]
    end
  end
  local taken, outcomes, joined = taken_keys(keys), {}, {''}
  if mode_keys[1] then
    joining().prefetch(mode_keys)
  end

  for at = first, #ARGV, STRIDE do
    local key, settings, timing, outcome = ARGV[at], settings_of[ARGV[at + 1]], timings[ARGV[at + 2]], 'd'
    if settings.mode_key then
      local how, id = joining().register(key, settings, timing, ARGV[at + 3], ARGV[at + 4])
      joined[#joined + 1] = id
      outcome = how
    elseif not taken[key] then
      create(key, settings, timing.due, ARGV[at + 4])
      taken[key] = true
      outcome = 'c'
    end
    outcomes[#outcomes + 1] = outcome
  end
  commit()
  end_creating()
  return concat(outcomes) .. concat(joined, ' ')
end))
