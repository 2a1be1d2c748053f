-- Mode keys, as far as reading them goes. modes:<bucket> has an entry for each
-- key that a registration could still join:
--
--   seq running since id note
--
-- seq      the key's newest task, or 0 once that has gone
-- running  for an Update, a predecessor that is still running, or 0
-- since    when the first registration that the task stands for was made
-- id       the bucket and the ID of that task
-- note     for an Update, the stamp of the newest; for MergeBy, "payloads:bytes"
--use task

local MERGE, COLLECT, UPDATE = 'm', 'c', 'u'

local function read_entry(text)
  local seq, running, since, id, note = match(text or '', '^(%d+) (%d+) (%d+) (%w+) (%S*)$')
  return {seq = seq or '0', running = running or '0', since = whole(since) or now, id = id or '0', note = note or ''}
end

local entries = memo(function(key)
  return read_entry(gather('modes:', BUCKET, {key})[1])
end)

-- The digests of the payloads that a task has collected.
local function seen_key(seq)
  return PREFIX .. 'seen:' .. seq
end
