-- How tasks enter and leave lanes. Joined on demand, as feature('lanes').
--use lane

local unsettled = {}

local function is_member(lane, task)
  return task and not ENDED[task.state] and task.settings.lane == lane.name
end

local function member_of(lane, seq)
  local task = fetch_one(seq)
  return is_member(lane, task) and task
end

local function hold(task)
  change(task)
  task.state, task.at = HELD, task.due
end

-- offer puts a task on its route. Not before now, so that it takes turns with
-- other lanes however long its own backlog is, unless it has a place there already.
local function offer(task, turn)
  if task.state ~= WAITING or task.at < turn then
    change(task)
    task.state, task.at = WAITING, math.max(task.due, turn, math.min(task.place or now, now))
    admitted = true
  end
end

-- A task that waits for its predecessor stays out of the line, where it would hold up others.
local function join_line(lane, task)
  if not marked(task, BEHIND) then
    call('ZADD', lane.line, digits[line_score(task)], task.seq)
  end
end

-- canceling_cursor returns how far an earlier script has got with canceling the holders:
-- a cursor, which is 0 if it has finished, or nil. No task starts while an arrival is
-- due, so what it did counts for every newcomer that was due by then.
local function canceling_cursor(lane, newcomer, due)
  local seq, at, cursor = match(call('HGET', lane.key, 'canceling') or '', '^(%d+) (%d+) (%d+)$')
  at = whole(at)
  return at and at <= now and (due < at or due == at and seq == newcomer.seq) and cursor or nil
end

-- cancel_holders cancels a lane's holders for a CancelRunning newcomer, as far as the
-- steps go, and reports whether it got to all of them.
local function cancel_holders(lane, newcomer, due)
  if lane.displaced or lane.running + lane.resting == 0 then
    return true
  end
  local resumed = canceling_cursor(lane, newcomer, due)
  local cursor = resumed
  while cursor ~= '0' and (not cursor or steps_left > 0) do
    local found = call('HSCAN', lane.key, cursor or '0', 'COUNT', '100')
    local seqs = holders_among(found[2], 2)
    for _, holder in ipairs(fetch(seqs)) do
      if is_member(lane, holder) then
        cancel(holder, 'superseded')
      end
    end
    cursor = found[1]
    steps_left = steps_left - 2 * math.max(#seqs - 1, 0)
  end
  if resumed or cursor ~= '0' then
    call('HSET', lane.key, 'canceling', concat({newcomer.seq, digits[now], cursor}, ' '))
  end
  lane.displaced = cursor == '0'
  return lane.displaced
end

-- become_newest cancels the CancelRunning task that was waiting before this one.
local function become_newest(lane, task)
  local rival = lane.newest ~= '' and lane.newest ~= task.seq and member_of(lane, lane.newest)
  if rival then
    cancel(rival, 'superseded')
  end
  lane.newest = task.seq
end

-- arrive decides for a task that has come due, whether or not a slot is free. One that
-- has more holders to cancel than there are steps stays an arrival, for the next script.
local function arrive(lane, task, due)
  local cancels = task.settings.rule.kind == CANCEL
  if cancels and not cancel_holders(lane, task, due) then
    return
  end
  call('ZREM', lane.arrivals, task.seq)
  if cancels then
    become_newest(lane, task)
  elseif lane.running > 0 then
    return finish(task, IGNORED, 'taken')
  end
  join_line(lane, task)
end

-- receive_arrivals decides for those that are due, in order, and says whether it
-- got to all of them.
local function receive_arrivals(lane)
  while lane.arriving do
    local at, seq = first_score(lane.arrivals)
    if not at or at > now or steps_left <= 0 then
      lane.arriving = at ~= nil
      set_timer('L' .. lane.name, at)
      return not at or at > now
    end
    steps_left = steps_left - 1
    local task = member_of(lane, seq)
    if task and task.state == HELD then
      arrive(lane, task, at)
    else
      call('ZREM', lane.arrivals, seq)
    end
  end
  return true
end

-- first_in_line returns the task whose turn is next. On the way it ends those
-- that find the lane taken and would rather be ignored than wait.
local function first_in_line(lane)
  while true do
    local seq = call('ZRANGE', lane.line, '0', '0')[1]
    local task = seq and member_of(lane, seq)
    if not seq or task and task.state ~= RUNNING and not (task.settings.rule.kind == IGNORE and lane.running > 0) then
      return task
    elseif steps_left <= 0 then
      -- The timer brings the lane back, as it does for arrivals.
      lane.arriving = true
      return set_timer('L' .. lane.name, now)
    elseif task and task.state ~= RUNNING then
      finish(task, IGNORED, 'taken')
    else
      call('ZREM', lane.line, seq)
    end
    steps_left = steps_left - 1
  end
end

local function save(lane, first)
  if first or lane.arriving or lane.newest ~= '' or lane.running + lane.resting > 0 then
    call('HSET', lane.key, 'running', digits[lane.running], 'resting', digits[lane.resting],
      'front', lane.front, 'newest', lane.newest, 'arriving', lane.arriving and '1' or '0', 'parked', lane.parked)
  else
    call('DEL', lane.key)
  end
end

-- offer_holder puts a resting holder on its route, or holds it until it has the lane to itself.
local function offer_holder(lane, task)
  local turn = turn_of(lane, task)
  lane.parked = task.seq
  if turn then
    offer(task, turn)
  elseif task.state ~= HELD then
    hold(task)
  end
end

-- settle puts the right task of a lane on its route, or none.
local function settle(lane)
  unsettled[lane] = nil
  local first = receive_arrivals(lane) and first_in_line(lane)
  local parked = lane.parked ~= '' and member_of(lane, lane.parked)
  if parked then
    offer_holder(lane, parked)
  end
  local turn = first and turn_of(lane, first)
  local front = turn and first.seq or ''
  local former = lane.front ~= '' and lane.front ~= front and member_of(lane, lane.front)
  if former and former.state == WAITING then
    hold(former)
  end
  if turn then
    offer(first, turn)
  end
  lane.front = front
  save(lane, first)
end

local function touch(name)
  local lane = lane_named[name]
  if not unsettled[lane] then
    unsettled[lane] = true
    before_flush(settle, lane)
  end
  return lane
end

-- leave takes a task out of its lane. It goes by the task's state, so it is called before that changes.
local function leave(task)
  local lane, seq = touch(task.settings.lane), task.seq
  if marked(task, HOLDER) then
    set_mark(task, HOLDER, false)
    local count = task.state == RUNNING and 'running' or 'resting'
    lane[count] = math.max(lane[count] - 1, 0)
    call('HDEL', lane.key, seq)
  elseif task.state and call('ZREM', lane.line, seq) == 0 and lane.arriving then
    call('ZREM', lane.arrivals, seq)
  end
  lane.front = lane.front ~= seq and lane.front or ''
  lane.newest = lane.newest ~= seq and lane.newest or ''
  lane.parked = lane.parked ~= seq and lane.parked or ''
  return lane
end

local function take_hold(lane, task, count)
  set_mark(task, HOLDER, true)
  lane[count], lane.displaced = lane[count] + 1, false
  call('HSET', lane.key, task.seq, count)
end

-- enter makes a task wait in its lane, as a holder if it is one and its policy keeps the lane.
local function enter(task)
  local kind = task.settings.rule.kind
  local keeps = marked(task, HOLDER) and (kind == QUEUE or kind == CANCEL)
  local lane = leave(task)
  task.place = task.state == WAITING and task.at
  hold(task)
  if keeps then
    take_hold(lane, task, 'resting')
    offer_holder(lane, task)
  elseif kind == CANCEL or kind == IGNORE then
    call('ZADD', lane.arrivals, digits[math.max(task.due, now)], task.seq)
    lane.arriving = true
  else
    join_line(lane, task)
  end
end

-- Each start carries forward the longest memory that the lane's rates have asked for.
local function remember_start(lane, rule)
  local key = starts_key(lane)
  local starts, per = match(call('LINDEX', key, '0') or '', ' (%d+) (%d+)$')
  starts, per = math.max(whole(starts) or 0, rule.starts), math.max(whole(per) or 0, rule.per)
  if starts > 0 then
    call('LPUSH', key, digits[now] .. ' ' .. digits[starts] .. ' ' .. digits[per])
    call('LTRIM', key, '0', digits[starts - 1])
    -- With room to spare, since keys need not expire by the clock that TIME shows.
    call('PEXPIRE', key, digits[per + 1000])
  end
end

local function start(task)
  local lane = leave(task)
  take_hold(lane, task, 'running')
  remember_start(lane, task.settings.rule)
end

-- confirm decides again, at the claim, whether a task that is on its route may start.
local function confirm(task)
  steps_left = steps_left - 4
  local lane = touch(task.settings.lane)
  local turn = receive_arrivals(lane) and task.state == WAITING and turn_of(lane, task)
  if not marked(task, HOLDER) then
    if lane.front == task.seq then
      return turn and turn <= now
    elseif task.state == WAITING then
      -- Only damage puts a task on a route without its lane knowing.
      enter(task)
    end
    return false
  elseif task.state == WAITING then
    offer_holder(lane, task)
  end
  return turn and turn <= now
end

-- let_in says whether a task may start out of turn, for Execute, and then makes room for it.
local function let_in(task)
  local lane, kind = touch(task.settings.lane), task.settings.rule.kind
  if not receive_arrivals(lane) or ENDED[task.state] then
    return false
  elseif kind == CANCEL and lane.running == 0 and not marked(task, HOLDER) then
    cancel_holders(lane, task, now)
    become_newest(lane, task)
  elseif kind == QUEUE and not marked(task, HOLDER) then
    local at, seq = first_score(lane.line)
    if at and at <= now and seq ~= task.seq then
      return false
    end
  end
  local turn = turn_of(lane, task)
  return turn and turn <= now
end

-- catch_up decides for the arrivals that came due while a holder ran, before it leaves.
local function catch_up(task)
  local lane = touch(task.settings.lane)
  if not receive_arrivals(lane) then
    -- A newcomer that has yet to get to this holder must not find it retrying.
    local newcomer = member_of(lane, call('ZRANGE', lane.arrivals, '0', '0')[1])
    if newcomer and newcomer.settings.rule.kind == CANCEL then
      cancel(task, 'superseded')
    end
  end
end

-- recall marks a salvaged task as what its lane knows it to be.
local function recall(task)
  local count = call('HGET', lane_named[task.settings.lane].key, task.seq)
  if count then
    set_mark(task, HOLDER, true)
    task.state = count == 'running' and RUNNING or WAITING
  end
end

-- leads_line reports whether a task is first in a line that has others.
local function leads_line(task)
  local first = call('ZRANGE', lane_named[task.settings.lane].line, '0', '1')
  return first[1] == task.seq and first[2] ~= nil
end

return {
  enter = enter, leave = leave, start = start, confirm = confirm, let_in = let_in, catch_up = catch_up,
  recall = recall, touch = touch, leads_line = leads_line,
}
