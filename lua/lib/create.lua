-- Making new tasks, between begin_creating and end_creating.
--use registration
--use fetch

-- The values of one registration, which registering.lua describes.
local STRIDE = 5

local timings = memo(function(text)
  local due, at = read_timing(text)
  return {at = at, due = due}
end)

-- look_up returns a table from key to the task that it names, or to ABSENT if
-- there is none and some task waits for one.
local function look_up(keys)
  local found, known, seqs = {}, {}, {}
  for i, seq in ipairs(seqs_named(keys)) do
    if seq == ABSENT then
      found[keys[i]] = ABSENT
    elseif seq then
      known[#known + 1], seqs[#seqs + 1] = keys[i], seq
    end
  end
  for i, task in ipairs(fetch(seqs)) do
    found[known[i]] = task
  end
  return found
end

local created_before, created
-- The run that the next task can join, if it is like those.
local run

-- This is a write that can grow, so as a script's first it fails at maxmemory
-- before anything is written.
local function begin_creating()
  created = call('HINCRBY', KEYS[2], SEQ_FIELD, '0')
  created_before = created
end

local function write_body(task, seq, created_at, key, content)
  if #content > SMALL then
    put_part(task, CONTENT, content)
    content = ''
  end
  set_field(bodies, seq, digits[created_at] .. ' ' .. key .. '\n' .. task.settings.options .. '\n' .. content)
end

-- begin_life admits a new task, or blocks it on the dependencies in its terms.
local function begin_life(task, due, terms)
  if terms == '' then
    return admit(task, due, '')
  end
  local span, needs = match(terms, '^(%-?%d+)\n(.*)$')
  if span and span ~= '0' then
    pin(task, span + 0)
  end
  if needs and needs ~= '' then
    put_part(task, DEPENDENCIES, needs)
    feature('dependencies').block(task, due, false, '')
  else
    admit(task, due, '')
  end
end

local function create(key, settings, due, content, terms, awaited)
  created = created + 1
  local seq = string.format('%d', FIRST_SEQ + created)
  local alone = #content > SMALL or not settings.plain or terms ~= '' or awaited
  local task = run
  if task and not alone and task.settings == settings and task.due == due and not task.record then
    task.seqs[#task.seqs + 1] = seq
  else
    task = setmetatable({seq = seq, seqs = {seq}, settings = settings, record = false, marks = awaited and AWAITED or ''}, BLANK)
    if alone then
      loaded[seq] = task
    else
      run = task
    end
    adopt(task)
    begin_life(task, due, terms)
  end
  write_body(task, seq, now, key, content)
  set_field(ids, key, seq)
  return task
end

-- end_creating comes after the new tasks have been written.
local function end_creating()
  if created > created_before then
    call('HSET', KEYS[2], SEQ_FIELD, digits[created])
  end
  loosen_page(created_before, created)
end
