-- Registers the tasks of rows that a relay has read from a SQL outbox. It skips the rows that
-- have been registered before.
--
-- (guard)
-- (tokens)
-- epoch              the one that the relay knew when it read the rows, or ''
-- clock              the database's time then
-- count, tokens...   one for each registration
-- (registration)...  a timing may end in ~ and the database's time at which its delay began;
--                    < in place of ~ also lets the task be due in the past
--
-- Returns the current epoch. If that is not the relay's, nothing is registered.
--use guard
--use tokens
--use registration

if first_answer then
  return first_answer
end

local relays_epoch, database_now, count = argument(), argument() + 0, argument() + 0

local epoch = call('HGET', EPOCH, 'name')
if not epoch then
  epoch = sender .. '.' .. call_number .. '.' .. digits[now]
  call('HSET', EPOCH, 'name', epoch)
  call('EXPIRE', EPOCH, EPOCH_SPAN)
end
if epoch ~= relays_epoch then
  return remember(epoch)
end

-- A delay's start is known by the database's clock, and is converted to Redis's by the row's age.
-- A call that is slow to arrive makes that conversion late, so a delay that began afterwards
-- could end first and reverse a lane. To prevent that, this key has the latest start by both
-- clocks, and no later start is converted to an earlier time.
local DELAYS = PREFIX .. 'delays:' .. source
local stored_start, latest_start

local function to_redis_clock(began)
  if not stored_start then
    local in_database, in_redis = match(call('GET', DELAYS) or '', '^(%d+) (%d+)$')
    stored_start = {in_database = (in_database or 0) + 0, in_redis = (in_redis or 0) + 0}
    latest_start = stored_start
  end
  local earliest = stored_start.in_redis - math.max(stored_start.in_database - began, 0)
  local in_redis = math.min(math.max(now - (database_now - began), earliest), now)
  if began >= latest_start.in_database then
    latest_start = {in_database = began, in_redis = in_redis}
  end
  return in_redis
end

-- remaining returns a timing with its delay shortened by the time that the row has waited.
local function remaining(timing)
  local delay, at, mark, began = match(timing, '^%+(%d+)(.*)([~<])(%d+)$')
  if not delay then
    return timing
  end
  local due = to_redis_clock(began + 0) + delay
  if mark == '<' and due < now then
    return '@' .. digits[due]
  end
  return '+' .. digits[math.max(due - now, 0)] .. at
end

-- unregistered returns the tokens and the groups of the rows that have no token here.
local function unregistered(tokens, group)
  local in_table, deleted = call('SMISMEMBER', TOKENS, unpack(tokens)), call('HMGET', EPOCH, unpack(tokens))
  local new_tokens, groups, row = {}, {}, 0
  while ARGV[group] do
    local following, head, kept = group + FIRST_KEY + 2 * ARGV[group + COUNT], #groups + 1, 0
    for at = group + FIRST_KEY, following - 2, 2 do
      row = row + 1
      if in_table[row] == 0 and not deleted[row] then
        if kept == 0 then
          groups[head] = ARGV[group]
          groups[head + TIMING] = remaining(ARGV[group + TIMING])
          groups[head + TERMS] = ARGV[group + TERMS]
        end
        kept = kept + 1
        groups[head + COUNT] = tostring(kept)
        groups[#groups + 1] = ARGV[at]
        groups[#groups + 1] = ARGV[at + 1]
        new_tokens[#new_tokens + 1] = tokens[row]
      end
    end
    group = following
  end
  return new_tokens, groups
end

local new_tokens, groups = unregistered({unpack(ARGV, arguments_read + 1, arguments_read + count)}, arguments_read + count + 1)

local function conclude()
  call_all('SADD', TOKENS, new_tokens)
  if latest_start then
    call('SET', DELAYS, digits[latest_start.in_database] .. ' ' .. digits[latest_start.in_redis], 'EX', EPOCH_SPAN)
  end
  return remember(epoch)
end

-- From here on those groups are the arguments.
local ARGV = groups
arguments_read = 0
--use register_groups
