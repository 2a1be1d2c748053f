-- A task's history is its last failures, oldest first, with the byte 30 between them.
-- internal/store/history.go reads it.
--
--   attempt started ended error
--
-- If a later failure has the same error, the earlier one has + before its attempt, and in
-- place of the error says how many failures later. So the newest always has its text, and
-- the first release, which appends failures and drops the oldest, breaks no reference.
--use parts

local MOST_FAILURES = 10
-- While Redis is short of memory, a history and a new error in it take at most so many bytes.
local SHORT_HISTORY, SHORT_ERROR = 500, 200
local CUT_NOTE = ' [cut: Redis is short of memory]'

local function add_failure(task, text, short_of_memory)
  local entries = {}
  for entry in string.gmatch(get_part(task, HISTORY) or '', '[^\30]+') do
    entries[#entries + 1] = entry
  end
  if short_of_memory and #text > SHORT_ERROR + #CUT_NOTE then
    -- The cut falls between two characters.
    text = match(sub(text, 1, SHORT_ERROR + 1), '^(.*)[^\128-\191]') .. CUT_NOTE
  end
  local newest = #entries + 1
  entries[newest] = concat({digits[task.attempts], digits[task.started], digits[now], text}, ' ')

  local oldest, size = newest, #entries[newest]
  for i = newest - 1, math.max(newest - MOST_FAILURES + 1, 1), -1 do
    local head, earlier_text = match(entries[i], '^(%d+ %d+ %d+ )(.*)$')
    local reference = '(same as failure +' .. (newest - i) .. ')'
    if earlier_text == text and #text > #reference then
      entries[i] = '+' .. head .. reference
    end
    size = size + 1 + #entries[i]
    if short_of_memory and size > SHORT_HISTORY then
      break
    end
    oldest = i
  end
  put_part(task, HISTORY, concat(entries, '\30', oldest))
end
