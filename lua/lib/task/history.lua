-- A task's history is its last failures, oldest first, with HISTORY_SEPARATOR between them.
-- internal/store/history.go reads it.
--
--   attempt started ended error
--
-- If a later failure has the same error, the earlier one has + before its attempt, and in
-- place of the error says how many failures later. So the newest always has its text, and
-- the first release, which appends failures and drops the oldest, breaks no reference.
local const = require 'constants'
local digits = require('base.number').digits
local attachments = require 'task.attachments'

local find, match = string.find, string.match

local history = {}

local MAX_FAILURES = 10
-- Redis is short of memory beyond this share of maxmemory. What is left is kept for registrations.
local SPARE_UNTIL_PERCENT = 90
-- While it is short, a history and a new error in it take at most so many bytes.
local SHORT_HISTORY, SHORT_ERROR = 500, 200
local CUT_NOTE = ' [cut: Redis is short of memory]'

-- is_short_of_memory must come before the script's first write, since Redis refuses no later one.
function history.is_short_of_memory(tx)
  -- This sets nothing, and finds a full Redis even where INFO is not allowed.
  local probe = redis.pcall('SET', tx.prefix, '', 'XX')
  if type(probe) == 'table' and find(probe.err or '', 'OOM ', 1, true) then
    return true
  end
  local info = redis.pcall('INFO', 'memory')
  local function figure(name)
    local _, last = find(type(info) == 'string' and info or '', '\n' .. name .. ':', 1, true)
    return (last and match(info, '^%d+', last + 1) or 0) + 0
  end
  local limit = figure('maxmemory')
  return limit > 0 and 100 * (figure('used_memory') - figure('mem_not_counted_for_evict')) > SPARE_UNTIL_PERCENT * limit
end

-- add appends the failure of a task's current attempt.
function history.add(tx, task, text, short_of_memory)
  local entries = {}
  for entry in string.gmatch(attachments.get(tx, task, const.HISTORY) or '', '[^' .. const.HISTORY_SEPARATOR .. ']+') do
    entries[#entries + 1] = entry
  end
  if short_of_memory and #text > SHORT_ERROR + #CUT_NOTE then
    -- The cut falls between two characters.
    text = match(string.sub(text, 1, SHORT_ERROR + 1), '^(.*)[^\128-\191]') .. CUT_NOTE
  end
  local newest = #entries + 1
  entries[newest] = digits[task.attempts] .. ' ' .. digits[task.started] .. ' ' .. digits[tx.now] .. ' ' .. text

  local oldest, size = newest, #entries[newest]
  for i = newest - 1, math.max(newest - MAX_FAILURES + 1, 1), -1 do
    local head, earlier_text = match(entries[i], '^(%d+ %d+ %d+ )(.*)$')
    local reference = '(same as failure +' .. digits[newest - i] .. ')'
    if earlier_text == text and #text > #reference then
      entries[i] = '+' .. head .. reference
    end
    size = size + 1 + #entries[i]
    if short_of_memory and size > SHORT_HISTORY then
      break
    end
    oldest = i
  end
  attachments.put(tx, task, const.HISTORY, table.concat(entries, const.HISTORY_SEPARATOR, oldest))
end

return history
