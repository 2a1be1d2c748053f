-- The invariants of lanes and mode keys.
--use check_base
--use lane
--use mode

local function check_in_lane(task)
  local lane, seq = lane_named[task.settings.lane], task.seq
  local holder = marked(task, HOLDER)
  if holder ~= (call('HEXISTS', lane.key, seq) == 1) or task.state == RUNNING and not holder then
    report('lane', seq, 'and its lane disagree on whether it is a holder')
  elseif holder then
    if task.state == HELD and (lane.parked ~= seq or lane.running == 0) then
      report('lane', seq, 'holds its lane, and nothing will offer it')
    end
  elseif task.state == WAITING and lane.front ~= seq then
    report('lane', seq, 'is on a route out of its turn')
  elseif not (marked(task, BEHIND) or call('ZSCORE', lane.arrivals, seq))
    and whole(call('ZSCORE', lane.line, seq)) ~= line_score(task) then
    report('lane', seq, 'is not in its place in the line of its lane')
  end
end

local function check_in_mode(task)
  local entry = entries[task.settings.mode_key]
  if marked(task, SUPERSEDED) then
    if entry.running ~= task.seq then
      report('mode', task.seq, 'has a successor that does not wait for it')
    end
  elseif task.settings.mode == UPDATE and entry.seq ~= task.seq then
    report('mode', task.seq, 'is not known as the newest of its key')
  elseif marked(task, BEHIND) ~= (entry.running ~= '0') then
    report('mode', task.seq, 'and its key disagree on whether a predecessor runs')
  elseif task.settings.mode == COLLECT and entry.seq == task.seq and call('EXISTS', seen_key(task.seq)) == 0 then
    report('mode', task.seq, 'collects, and lacks its digests')
  end
end

-- check_holds checks whatever can hold back a task that has not ended.
local function check_holds(task)
  if task.settings.lane then
    check_in_lane(task)
  elseif (task.state == HELD) ~= marked(task, BEHIND) then
    report('index', task.seq, 'is held back without a reason, or not held back with one')
  end
  if task.settings.mode then
    check_in_mode(task)
  end
end

local function check_member(seq)
  local task = task_at(seq)
  if not task or readable(task) and (ENDED[task.state] or task.settings.lane ~= suffix) then
    report('lane', seq, 'does not belong in lane ' .. suffix)
  elseif call('EXISTS', lane_named[suffix].key) == 0 then
    report('lane', seq, 'waits in a lane that has no state')
  end
  return task
end

local function check_lane()
  local lane, counts = lane_named[suffix], {running = 0, resting = 0}
  local fields = call('HLEN', lane.key) <= 2000 and call('HGETALL', lane.key)
  for i = 1, fields and #fields or 0, 2 do
    if find(fields[i], '^%d') then
      check_member(fields[i])
      counts[fields[i + 1]] = (counts[fields[i + 1]] or 0) + 1
    end
  end
  local seq = call('ZRANGE', lane.line, '0', '0')[1]
  local first, timer = seq and task_at(seq), call('ZSCORE', TIMERS, 'L' .. lane.name)
  local front = readable(first) and first.settings.lane and turn_of(lane, first) and seq or ''
  local arrival = first_score(lane.arrivals)
  if fields and (counts.running ~= lane.running or counts.resting ~= lane.resting) then
    report('lane', nil, 'the holders of lane ' .. suffix .. ' are miscounted')
  elseif arrival and not (timer and timer + 0 <= math.max(arrival, now)) then
    report('lane', nil, 'nothing will decide in time for the arrivals of lane ' .. suffix)
  elseif lane.front ~= front and not (timer and timer + 0 <= now) then
    report('lane', nil, 'lane ' .. suffix .. ' does not offer the task whose turn it is')
  elseif not (seq or timer or lane.newest ~= '' or lane.running + lane.resting > 0) then
    report('lane', nil, 'lane ' .. suffix .. ' is idle and still stored')
  end
end

local function check_entry(key, text)
  local entry = read_entry(text)
  for field, seq in pairs({seq = entry.seq, running = entry.running}) do
    local task = seq ~= '0' and task_at(seq)
    local stale = readable(task) and (task.settings.mode_key ~= key or field == 'running' and task.state ~= RUNNING
      or task.settings.mode ~= UPDATE and (task.started > 0 or ENDED[task.state]))
    if seq ~= '0' and (not task or stale) then
      report('mode', seq, 'does not belong to mode key ' .. key)
    end
  end
  if entry.seq == '0' and entry.running == '0' then
    report('mode', nil, 'mode key ' .. key .. ' names no task')
  end
end

local function check_seen()
  local task = task_at(suffix)
  if not task or readable(task) and (task.settings.mode ~= COLLECT or entries[task.settings.mode_key].seq ~= suffix) then
    report('mode', suffix, 'collects no more, and still has its digests')
  end
end
