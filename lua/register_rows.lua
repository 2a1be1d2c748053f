-- Registers the tasks of rows of a SQL outbox, but for those that are registered already.
--
-- (guard)
-- (tokens)
-- epoch              the one that the relay knew when it read the rows, or ''
-- clock              the database's time then
-- count, tokens...   one for each registration
-- (registration)...  a timing with a delay ends in ~ and the database's time at which that began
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

-- The latest delay's start, by the database's clock and by Redis's. Calls take different times
-- to arrive, so without it a delay that began later could end earlier, and reverse a lane.
local DELAYS = PREFIX .. 'delays:' .. source
local latest, newest

-- remaining returns a timing with its delay shortened by the time that the row has waited.
local function remaining(timing)
  local delay, at, began = match(timing, '^%+(%d+)(.*)~(%d+)$')
  if not delay then
    return timing
  end
  if not latest then
    local began_there, began_here = match(call('GET', DELAYS) or '', '^(%d+) (%d+)$')
    latest = {there = (began_there or 0) + 0, here = (began_here or 0) + 0}
    newest = latest
  end
  began = began + 0
  local here = math.max(now - math.max(database_now - began, 0), latest.here - math.max(latest.there - began, 0))
  if began >= newest.there then
    newest = {there = began, here = here}
  end
  return '+' .. digits[math.max(math.min(here, now) + delay - now, 0)] .. at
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
  if newest then
    call('SET', DELAYS, digits[newest.there] .. ' ' .. digits[newest.here], 'EX', EPOCH_SPAN)
  end
  return remember(epoch)
end

-- From here on those groups are the arguments.
local ARGV = groups
arguments_read = 0
--use register_groups
