-- Mode keys, as far as reading them goes. modes:<bucket> has an entry for each
-- key that a registration could still join:
--
--   seq running since id stamp
--
-- seq      the key's newest task, or 0 once that has gone
-- running  for an Update, a predecessor that is still running, or 0
-- since    when the first registration that the task stands for was made
-- stamp    for an Update, the process that made the newest, and its number there
--use task

local MERGE, COLLECT, UPDATE = 'm', 'c', 'u'

local function read_entry(text)
  local seq, running, since, id, stamp = match(text or '', '^(%d+) (%d+) (%d+) (%w+) (%S*)$')
  return {seq = seq or '0', running = running or '0', since = whole(since) or now, id = id or '0', stamp = stamp or ''}
end

local entries = memo(function(key)
  return read_entry(gather('modes:', BUCKET, {key})[1])
end)

-- The digests of the payloads that a task has collected, and their size.
local function seen_key(seq)
  return PREFIX .. 'seen:' .. seq
end
