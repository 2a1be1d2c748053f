-- What both ways of registering share. The registrations of a call come in groups:
--
--   settings
--   timing   +delay in ms, @time, or both for the later of them
--   terms    for MergeBy: its payload's digest and size, and the size limit; for an
--            Update: its stamp; else '', or a line with the span of its pin,
--            and then its dependencies
--   count    how many registrations follow, each as:
--     key
--     content  the task's envelope and payload
--use format

-- Where the arguments of a group lie, counted from its settings.
local TIMING, TERMS, COUNT, FIRST_KEY = 1, 2, 3, 4

-- read_timing returns when a task is due, and the time that was named, or 0.
local function read_timing(text)
  if text == '+0' then
    return now, 0
  end
  local delay, at = match(text, '^%+(%d+)'), (match(text, '@(%d+)') or 0) + 0
  local due = delay and after(delay + 0) or 0
  return due > at and due or at, at
end

-- Redis searches a small hash from end to end, until one long value has made it a
-- real hash table. A page is better off as one from its twentieth record on.
-- loosen_page sees to that, once the count of registrations has grown.
local function loosen_page(before, count)
  if math.floor((count - 20) / 1000) > math.floor((before - 20) / 1000) then
    local page = PREFIX .. 'records:' .. sub(string.format('%d', FIRST_SEQ + count), 1, PAGE)
    call('HSET', page, '', string.rep(' ', 65))
    call('HDEL', page, '')
  end
end
