-- Writing what a script has decided. Indexes and timers are derived here from
-- each task's record before and after, so no transition can forget one.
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
  changed[n], befores[n] = task, false
end

-- Families of hashes, with the fields and values that wait to be set in each.
local records, bodies, ids = {'records:', PAGE, {}}, {'bodies:', PAGE, {}}, {'ids:', BUCKET, {}}

local function set_field(family, field, value)
  local hash = sub(field, 1, family[2])
  local list = family[3][hash]
  if list then
    local n = #list
    list[n + 1], list[n + 2] = field, value
  else
    family[3][hash] = {field, value}
  end
end

local function write_fields(family)
  local lists = family[3]
  for hash, list in pairs(lists) do
    call_all('HSET', PREFIX .. family[1] .. hash, list)
    lists[hash] = nil
  end
end

local function delete_fields(family, fields)
  local lists = memo(new_list)
  for i = 1, #fields do
    local list = lists[sub(fields[i], 1, family[2])]
    list[#list + 1] = fields[i]
  end
  for hash, list in pairs(lists) do
    call_all('HDEL', PREFIX .. family[1] .. hash, list)
  end
end

-- append adds seqs to a list of arguments, each after score if there is one.
local function append(list, seqs, score)
  local n = #list
  if score then
    for i = 1, #seqs do
      list[n + 2 * i - 1], list[n + 2 * i] = score, seqs[i]
    end
  else
    for i = 1, #seqs do
      list[n + i] = seqs[i]
    end
  end
end

-- moves[index] is the tasks that enter and leave it.
local moves = memo(function()
  return {entering = {}, leaving = {}, growth = 0, earliest = math.huge}
end)

local function leave_index(index, seqs)
  local move = moves[index]
  move.growth = move.growth - #seqs
  if index.key then
    append(move.leaving, seqs)
  end
end

local function enter_index(index, seqs, at)
  local move = moves[index]
  move.growth, move.earliest = move.growth + #seqs, math.min(move.earliest, at)
  if index.key then
    append(move.entering, seqs, digits[at])
  end
end

-- wakes[route] is the score of which workers must hear.
local wakes = {}

-- update_head lists a route for workers. It says whether the route is empty, and
-- whether it may be new.
local function update_head(route, move)
  local heads, lowered = heads_of(route), false
  if move.entering[1] then
    local score = head_score(route, move.earliest)
    lowered = call('ZADD', heads, 'LT', 'CH', digits[score], route.id) == 1
    wakes[route] = lowered and score or wakes[route]
  end
  if move.leaving[1] or move.served then
    local first = first_score(route.key)
    local score = first and head_score(route, first)
    wakes[route] = wakes[route] and score
    if not score then
      call('ZREM', heads, route.id)
      return true
    end
    call('ZADD', heads, digits[score], route.id)
  end
  return false, lowered
end

-- write_index applies an index's moves, and says whether that has emptied it.
local function write_index(index, move)
  local directory = directory_key(index.type)
  local empty, fresh
  if index.key then
    call_all('ZREM', index.key, move.leaving)
    call_all('ZADD', index.key, move.entering)
    if index.state == WAITING then
      empty, fresh = update_head(index, move)
    elseif move.entering[1] then
      plan_trim(index, move.earliest)
      fresh = true
    else
      empty = call('EXISTS', index.key) == 0
    end
    fresh = fresh and call('HSETNX', directory, index.name, '') == 1
  elseif move.growth ~= 0 then
    local size = redis.pcall('HINCRBY', directory, index.name, digits[move.growth])
    empty, fresh = type(size) ~= 'number' or size <= 0, size == move.growth
  end
  if fresh then
    call('ZADD', TYPES, '0', index.type)
  end
  return empty
end

local function write_indexes()
  local emptied = {}
  for index, move in pairs(moves) do
    emptied[#emptied + 1] = write_index(index, move) and index or nil
    moves[index] = nil
  end
  for _, index in ipairs(emptied) do
    local directory = directory_key(index.type)
    if call('HDEL', directory, index.name) == 1 and call('EXISTS', directory) == 0 then
      call('ZREM', TYPES, index.type)
      set_timer('T' .. index.type, nil)
    end
  end
end

-- erase deletes all that is stored of tasks, but for their places in indexes.
local function erase(tasks)
  local seqs, keys, position = seqs_of(tasks), {}, 0
  local texts = gather('bodies:', PAGE, seqs)
  for _, task in ipairs(tasks) do
    for i = position + 1, position + #task.seqs do
      keys[#keys + 1] = task.key or match(texts[i] or '', '^%d+ (%x%x%x%x[^\n]+)')
    end
    position = position + #task.seqs
    drop_parts(task, PARTS)
  end
  delete_fields(ids, keys)
  delete_fields(records, seqs)
  delete_fields(bodies, seqs)
  for _, task in ipairs(tasks) do
    if task.still_awaited then
      call('HSET', PREFIX .. 'ids:' .. sub(task.key, 1, BUCKET), task.key, ABSENT)
    end
  end
end

local chores = {}

-- before_flush has chore(subject) called before the next flush. It may change tasks.
local function before_flush(chore, subject)
  chores[#chores + 1] = {chore, subject}
end

local function run_chores()
  for _, chore in ipairs(chores) do
    chore[1](chore[2])
  end
  chores = {}
end

local function write_changes()
  run_chores()

  local gone, timers_set, timers_cleared = {}, {}, {}
  for i = 1, #changed do
    local task, before = changed[i], befores[i]
    local seqs, index, timer = task.seqs, false, nil
    changed[i] = nil
    if task.gone then
      gone[#gone + 1] = task
    else
      if wrongly_capped(task) then
        -- The settings change, since the first release works out a task's index from those too.
        task.settings = settings_of[(string.gsub(task.settings.text, '\31g', ''))]
      end
      local record = encode(task)
      task.record = record
      index = index_of(task)
      timer = timer_of(task)
      for j = 1, #seqs do
        set_field(records, seqs[j], record)
      end
    end

    local old_index, old_timer = before and index_of(before), before and timer_of(before) or nil
    if old_index and old_index ~= index then
      leave_index(old_index, seqs)
    end
    if index and (index ~= old_index or index.key and task.at ~= before.at) then
      enter_index(index, seqs, task.at)
    end

    if timer and timer ~= old_timer then
      append(timers_set, seqs, digits[timer])
      note_timer(timer)
    elseif old_timer and not timer then
      append(timers_cleared, seqs)
    end
  end

  write_fields(records)
  write_fields(bodies)
  write_fields(ids)
  -- After those, since a task may end in the script that creates it.
  if gone[1] then
    erase(gone)
  end
  write_indexes()
  call_all('ZREM', TIMERS, timers_cleared)
  call_all('ZADD', TIMERS, timers_set)
end

-- courier is set while this script has messages or jobs for the outbox.
local courier

-- flush writes the changes so far. A script that reads an index after changing
-- its tasks flushes first.
local function flush()
  write_changes()
  while courier do
    local carry = courier
    courier = nil
    carry()
    write_changes()
  end
end

-- commit writes all changes and tells workers what they could not foresee.
local function commit()
  flush()
  for route, score in pairs(wakes) do
    local wait = (score % BAND - now_moment) * 10
    if wait < SOON * 1000 then
      publish('wake', 'route', digits[wait] .. SEP .. route.id)
    end
  end
  if soonest_timer < now + SOON then
    publish('wake', 'timer', digits[math.max(soonest_timer * 1000 - now_us, 0)])
  end
end
