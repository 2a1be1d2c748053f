-- Tables that fill each entry when it is first read.
--
-- A module lives for one call under EVAL, and for the life of the server as part of a Redis
-- Function. So a module's own memos may hold only what never changes, such as parsed settings.
local memo = {}

-- The modules' memos are emptied once they have grown by this many entries.
local MAX_ENTRIES = 5000

local lasting, entries = {}, 0

-- new returns a table in which each key has the value fill(key).
function memo.new(fill)
  return setmetatable({}, {__index = function(values, key)
    local value = fill(key)
    values[key] = value
    entries = entries + 1
    return value
  end})
end

-- lasting is new for a table that a module keeps from call to call.
function memo.lasting(fill)
  local values = memo.new(fill)
  lasting[#lasting + 1] = values
  return values
end

-- trim limits the memory of the lasting memos. It runs between calls, since
-- a call relies on getting the same table for the same key.
function memo.trim()
  if entries > MAX_ENTRIES then
    for _, values in ipairs(lasting) do
      for key in pairs(values) do
        values[key] = nil
      end
    end
    entries = 0
  end
end

return memo
