-- Writing what a script has decided. Indexes, counts and timers are derived here
-- from each task's record before and after, so no transition can forget one.
--use parts
--use retention

local changed, befores = {}, {}

-- change enrols a stored task for the next flush.
local function change(task)
  local record = task.record
  if record then
    local n = #changed + 1
    changed[n], befores[n], task.record = task, decoded[record], false
  end
end

-- adopt enrols a task that has no record to compare with.
local function adopt(task)
  local n = #changed + 1
  changed[n], befores[n], loaded[task.seq] = task, false, task
end

-- A family of hashes, with the writes that wait for each of them.
local function pending_hashes(family)
  return {family = PREFIX .. family, sets = memo(new_list), deletes = memo(new_list)}
end

local records, bodies, ids = pending_hashes('records:'), pending_hashes('bodies:'), pending_hashes('ids:')

local function push_pair(list, first, second)
  local n = #list
  list[n + 1], list[n + 2] = first, second
end

local function write_hashes(hashes)
  for name, fields in pairs(hashes.deletes) do
    call_all('HDEL', hashes.family .. name, fields)
    hashes.deletes[name] = nil
  end
  for name, fields in pairs(hashes.sets) do
    call_all('HSET', hashes.family .. name, fields)
    hashes.sets[name] = nil
  end
end

-- moves[index] is the tasks that enter and leave it.
local moves = memo(function()
  return {entering = {}, leaving = {}, earliest = math.huge}
end)

local function leave_index(index, seq)
  local leaving = moves[index].leaving
  leaving[#leaving + 1] = seq
end

local function enter_index(index, seq, at)
  local move = moves[index]
  push_pair(move.entering, digits[at], seq)
  if at < move.earliest then
    move.earliest = at
  end
end

-- write_index applies an index's moves, and says whether that has emptied it.
local function write_index(index, move)
  local directory = directory_key(index.type)
  local fresh, empty
  if index.key then
    call_all('ZREM', index.key, move.leaving)
    call_all('ZADD', index.key, move.entering)
    fresh = move.entering[1] and call('HSETNX', directory, index.name, '') == 1
    empty = move.leaving[1] and not move.entering[1] and call('EXISTS', index.key) == 0
  else
    local growth = #move.entering / 2 - #move.leaving
    local size = redis.pcall('HINCRBY', directory, index.name, digits[growth])
    fresh, empty = size == growth, type(size) ~= 'number' or size <= 0
  end
  if fresh then
    call('ZADD', TYPES, '0', index.type)
  end
  return empty
end

local function forget_index(index)
  local directory = directory_key(index.type)
  call('HDEL', directory, index.name)
  if call('EXISTS', directory) == 0 then
    call('ZREM', TYPES, index.type)
    set_timer('T' .. index.type, nil)
  end
end

-- wakes[route] is the microsecond for which workers must hear of the route.
local wakes = {}

local function update_head(route, move)
  local heads = heads_key(sub(route.name, 2, 2))
  if move.entering[1] then
    local at = math.max(move.earliest * 1000, now_us)
    if call('ZADD', heads, 'LT', 'CH', digits[at], route.id) == 1 then
      wakes[route] = at
    end
  end
  if move.leaving[1] or move.served then
    local first = first_score(route.key)
    local at = first and math.max(first * 1000, now_us)
    if at then
      call('ZADD', heads, digits[at], route.id)
    else
      call('ZREM', heads, route.id)
    end
    wakes[route] = wakes[route] and at
  end
end

local function write_indexes()
  for index, move in pairs(moves) do
    move.emptied = write_index(index, move)
  end
  for index, move in pairs(moves) do
    if move.emptied then
      forget_index(index)
    end
    if index.state == WAITING then
      update_head(index, move)
    elseif move.entering[1] then
      plan_trim(index)
    end
    moves[index] = nil
  end
end

-- erase deletes all that is stored of tasks, but for their places in indexes.
local function erase(tasks)
  local seqs = {}
  for i, task in ipairs(tasks) do
    seqs[i] = task.seq
  end
  for i, body in ipairs(gather('bodies:', PAGE, seqs)) do
    local task, page = tasks[i], sub(seqs[i], 1, PAGE)
    local key = task.key or select(2, read_body(body))
    if key then
      table.insert(ids.deletes[sub(key, 1, BUCKET)], key)
    end
    table.insert(records.deletes[page], task.seq)
    table.insert(bodies.deletes[page], task.seq)
    drop_parts(task, PARTS)
  end
end

-- flush writes the changes so far. A script that reads an index after changing
-- tasks flushes first.
local function flush()
  local gone, timers_set, timers_cleared = {}, {}, {}
  for i = 1, #changed do
    local task, before = changed[i], befores[i]
    local seq, index, timer = task.seq, false, nil
    if task.gone then
      gone[#gone + 1] = task
    else
      index, timer, task.record = index_of(task), timer_of(task), encode(task)
      push_pair(records.sets[sub(seq, 1, PAGE)], seq, task.record)
    end

    local old_index, old_timer = before and index_of(before), before and timer_of(before) or nil
    if old_index and old_index ~= index then
      leave_index(old_index, seq)
    end
    if index and (index ~= old_index or index.key and task.at ~= before.at) then
      enter_index(index, seq, task.at)
    end

    if timer and timer ~= old_timer then
      push_pair(timers_set, digits[timer], seq)
      note_timer(timer)
    elseif old_timer and not timer then
      timers_cleared[#timers_cleared + 1] = seq
    end
  end
  changed, befores = {}, {}

  if gone[1] then
    erase(gone)
  end
  write_hashes(records)
  write_hashes(bodies)
  write_hashes(ids)
  write_indexes()
  call_all('ZREM', TIMERS, timers_cleared)
  call_all('ZADD', TIMERS, timers_set)
end

-- commit writes all changes and tells workers what they could not foresee.
local function commit()
  flush()
  for route, at in pairs(wakes) do
    if at < now_us + SOON * 1000 then
      publish('wake', 'route', digits[at - now_us] .. SEP .. route.id)
    end
  end
  if soonest_timer < now + SOON then
    publish('wake', 'timer', digits[math.max(soonest_timer * 1000 - now_us, 0)])
  end
end
