-- Making new tasks, between begin_creating and end_creating.
--use life

-- The values of one registration, which registering.lua describes.
local STRIDE = 5

local timings = memo(function(text)
  local delay, at = match(text, '^%+(%d+)'), (match(text, '@(%d+)') or 0) + 0
  return {at = at, due = math.max(delay and after(delay + 0) or 0, at)}
end)

-- look_up returns a table from key to the task that it names, or to ABSENT if
-- there is none and some task waits for one; and whether any is that.
local function look_up(keys, load)
  local found, known, seqs, awaited = {}, {}, {}, false
  for i, seq in ipairs(seqs_named(keys)) do
    if seq == ABSENT then
      found[keys[i]] = ABSENT
      awaited = true
    elseif seq then
      known[#known + 1], seqs[#seqs + 1] = keys[i], seq
    end
  end
  for i, task in ipairs(load(seqs)) do
    found[known[i]] = task
  end
  return found, awaited
end

local created_before, created
-- The run that the next task can join, if it is like those.
local run

-- This is a write that can grow, so as a script's first it fails at maxmemory
-- before anything is written.
local function begin_creating()
  created = call('HINCRBY', KEYS[2], 'seq', '0')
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
    call('HSET', KEYS[2], 'seq', digits[created])
  end
  -- Redis searches a small hash from end to end, until one long value has made it
  -- a real hash table. A page is better off as one from its twentieth record on.
  if math.floor((created_before + 980) / 1000) < math.floor((created + 980) / 1000) then
    local page = PREFIX .. 'records:' .. sub(digits[FIRST_SEQ + created], 1, PAGE)
    call('HSET', page, '', string.rep(' ', 65))
    call('HDEL', page, '')
  end
end
