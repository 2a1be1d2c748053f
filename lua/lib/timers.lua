-- One sorted set holds whatever must happen at a time without a free slot.
--
--   <seq>     the task's own timer
--   B<batch>  a bulk operation that put off work on dependencies has been given up
--   C<token>  a claim's lease runs out
--   L<lane>   a lane has an arrival to decide for
--   O, O:2    the outbox has not been relayed by whoever wrote it
--   P<seq>    a pin runs out
--   S<name>   a schedule has a tick
--   T<type>   ended tasks are ready to be trimmed
--use base

local TIMERS = PREFIX .. 'timers'

-- The timer of fence.lua is the only one with a negative time, and only the first release sees it.
local FENCE_TIMER = 'S'

local soonest_timer = now + SOON

local function note_timer(at)
  if at < soonest_timer then
    soonest_timer = at
  end
end

-- set_timer sets a timer, or clears it if at is nil.
local function set_timer(timer, at)
  if at then
    call('ZADD', TIMERS, digits[at], timer)
    note_timer(at)
  else
    call('ZREM', TIMERS, timer)
  end
end

-- hasten_timer sets a timer unless it would fire earlier as it is.
local function hasten_timer(timer, at)
  if call('ZADD', TIMERS, 'LT', 'CH', digits[at], timer) == 1 then
    note_timer(at)
  end
end

local function due_timers(count)
  return call('ZRANGE', TIMERS, '0', digits[now], 'BYSCORE', 'LIMIT', '0', digits[count])
end

-- next_timer returns the microseconds until the first timer, or -1 if none is near.
local function next_timer()
  local at = call('ZRANGE', TIMERS, '0', digits[now + SOON], 'BYSCORE', 'LIMIT', '0', '1', 'WITHSCORES')[2]
  return at and math.max(at * 1000 - now_us, 0) or -1
end
