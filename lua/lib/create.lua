-- Making new tasks, between begin_creating and end_creating.
--use fetch

local FIRST_SEQ = 10000000000000

local created_before, created
-- The run that the next task can join, if it is like those.
local run

-- This is a write that can grow, so as a script's first it fails at maxmemory
-- before anything is written.
local function begin_creating()
  created = call('INCRBY', KEYS[2], '0')
  created_before = created
end

local function write_body(task, seq, created_at, key, content)
  if #content > SMALL then
    put_part(task, CONTENT, content)
    content = ''
  end
  set_field(bodies, seq, digits[created_at] .. ' ' .. key .. '\n' .. task.settings.options .. '\n' .. content)
end

local function create(key, settings, due, content)
  created = created + 1
  local seq, alone = string.format('%d', FIRST_SEQ + created), #content > SMALL or not settings.plain
  local task = run
  if task and not alone and task.settings == settings and task.due == due and not task.record then
    task.seqs[#task.seqs + 1] = seq
  else
    task = setmetatable({seq = seq, seqs = {seq}, settings = settings, record = false}, BLANK)
    if alone then
      loaded[seq] = task
    else
      run = task
    end
    adopt(task)
    admit(task, due, '')
  end
  write_body(task, seq, now, key, content)
  set_field(ids, key, seq)
  return task
end

-- end_creating comes after the commit.
local function end_creating()
  if created > created_before then
    call('SET', KEYS[2], digits[created])
  end
  -- Redis searches a small hash from end to end, until one long value has made it
  -- a real hash table. A page is better off as one from its twentieth record on.
  if math.floor((created_before + 980) / 1000) < math.floor((created + 980) / 1000) then
    local page = PREFIX .. 'records:' .. sub(digits[FIRST_SEQ + created], 1, PAGE)
    call('HSET', page, '', string.rep(' ', 65))
    call('HDEL', page, '')
  end
end
