-- What nearly every script needs: its arguments, and commands for batches.
--use start

-- memo is a table that fills each entry when it is first read. The tasks of a
-- batch share most of what there is to work out about them.
local function memo(fill)
  return setmetatable({}, {__index = function(entries, key)
    local value = fill(key)
    entries[key] = value
    return value
  end})
end

-- on_demand returns a function that returns what make does, and calls make once.
local function on_demand(make)
  local made
  return function()
    made = made or make()
    return made
  end
end

local function new_list()
  return {}
end

-- digits[n] is n as text. Lua's own conversion keeps only 14 digits.
local digits = setmetatable({[-1] = '-1', [0] = '0', [1] = '1', [now] = string.format('%d', now)}, {__index = function(texts, n)
  local text = string.format('%d', n)
  -- miniredis would make room for every index below one of middling size.
  if n < 64 or n > 1e8 then
    texts[n] = text
  end
  return text
end})

-- What a script may still spend on work whose amount its arguments do not bound.
local steps_left = 500

-- argument returns the next of the script's arguments.
local function argument()
  arguments_read = arguments_read + 1
  return ARGV[arguments_read]
end

-- call_all sends a command with any number of arguments, from the first or the one
-- given, in pieces that unpack can carry.
local function call_all(command, key, arguments, from)
  local count = #arguments
  for first = from or 1, count, 1000 do
    call(command, key, unpack(arguments, first, first + 999 < count and first + 999 or count))
  end
end

-- gather reads fields that are spread over the hashes of one family. A field's
-- first width characters name its hash, and neighbours share one HMGET.
local function gather(family, width, fields)
  local values, first, count = {}, 1, #fields
  while first <= count do
    local hash, last = sub(fields[first], 1, width), first
    while last < count and last - first < 999 and sub(fields[last + 1], 1, width) == hash do
      last = last + 1
    end
    local found = call('HMGET', PREFIX .. family .. hash, unpack(fields, first, last))
    if first == 1 and last == count then
      return found
    end
    for i = first, last do
      values[i] = found[i - first + 1]
    end
    first = last + 1
  end
  return values
end

-- sound_bodies puts '' for the bodies in a list that are missing or too large to be real.
local function sound_bodies(bodies)
  for i = 1, #bodies do
    if not bodies[i] or #bodies[i] > 8 * SMALL then
      bodies[i] = ''
    end
  end
  return bodies
end

-- first_score returns the lowest score of a sorted set and its member, or nil.
local function first_score(key)
  local first = call('ZRANGE', key, '0', '0', 'WITHSCORES')
  return first[2] and first[2] + 0, first[1]
end

-- due_members returns the first count members of a sorted set that are scored
-- no later than time.
local function due_members(key, time, count)
  return call('ZRANGE', key, '-inf', digits[time], 'BYSCORE', 'LIMIT', '0', digits[count])
end

-- At maxmemory a script's first write decides for all of them. This delete lets
-- a script that drains the queue go on.
local function ignore_maxmemory()
  call('DEL', PREFIX)
end
