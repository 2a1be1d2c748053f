-- Whether Redis has memory to spare.
--use start

-- The share of maxmemory beyond which what is left is kept for registrations.
local SPARE_UNTIL_PERCENT = 90

-- is_short_of_memory must come before the script's first write, since Redis refuses no later one.
local function is_short_of_memory()
  -- This sets nothing, and tells of a full Redis even where INFO is not allowed.
  local probe = redis.pcall('SET', PREFIX, '', 'XX')
  if type(probe) == 'table' and find(probe.err or '', 'OOM ', 1, true) then
    return true
  end
  local info = redis.pcall('INFO', 'memory')
  local function figure(name)
    return (type(info) == 'string' and match(info, '\n' .. name .. ':(%d+)') or 0) + 0
  end
  local limit, used = figure('maxmemory'), figure('used_memory') - figure('mem_not_counted_for_evict')
  return limit > 0 and 100 * used > SPARE_UNTIL_PERCENT * limit
end
