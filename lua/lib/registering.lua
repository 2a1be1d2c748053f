-- The long way to register. Each task is created, unless its key is taken or its mode
-- lets it join another.
--use create

local joining = on_demand(function()
  --use joining
end)

-- A duplicate may be the target of new dependants. A pin that it has is never shortened.
local function pin_duplicate(task, span)
  if span < 0 or span > 0 and not marked(task, PINNED) then
    pin(task, span)
  end
end

-- register takes five values for each registration: its key, settings, timing, terms
-- and content. It returns a character for each: c, created; d, a duplicate; m, merged;
-- or u, updated. The IDs of the tasks that were joined follow, as words.
local function register(values)
  begin_creating()
  local keys, mode_keys = {}, {}
  for at = 1, #values, STRIDE do
    local mode_key = settings_of[values[at + 1]].mode_key
    if mode_key then
      mode_keys[#mode_keys + 1] = mode_key
    else
      keys[#keys + 1] = values[at]
    end
  end
  local found, outcomes, joined = look_up(keys), {}, {''}
  if mode_keys[1] then
    joining().prefetch(mode_keys)
  end

  for at = 1, #values, STRIDE do
    local key, settings, terms, outcome = values[at], settings_of[values[at + 1]], values[at + 3], 'd'
    local task = found[key]
    if settings.mode_key then
      local how, id = joining().register(key, settings, timings[values[at + 2]], terms, values[at + 4])
      joined[#joined + 1] = id
      outcome = how
    elseif not task or task == ABSENT then
      found[key] = create(key, settings, timings[values[at + 2]].due, values[at + 4], terms, task == ABSENT)
      outcome = 'c'
    elseif terms ~= '' and loaded[task.seq] then
      pin_duplicate(task, whole(match(terms, '^[^\n]*')) or 0)
    end
    outcomes[#outcomes + 1] = outcome
  end
  write_changes()
  end_creating()
  return concat(outcomes) .. concat(joined, ' ')
end
