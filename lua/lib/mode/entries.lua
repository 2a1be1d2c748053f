-- Mode keys. modes:<bucket> has an entry for each key that a registration could still join:
--
--   seq running since id note
--
--   seq      the key's newest task, or 0 once that has gone
--   running  for an Update, a predecessor that is still running, or 0
--   since    when the first registration that the task stands for was made
--   id       the bucket and the ID of that task
--   note     for an Update, the order of the newest; for MergeBy, "payloads:bytes"
local BUCKET_WIDTH = require('constants').BUCKET_WIDTH
local batch = require 'base.batch'
local number = require 'base.number'

local digits, whole = number.digits, number.whole

local entries = {}

-- parse returns the entry in a text, or an empty one if that is missing or damaged.
function entries.parse(tx, text)
  local seq, running, since, id, note
  if text then
    seq, running, since, id, note = string.match(text, '^(%d+) (%d+) (%d+) (%w+) (%S*)$')
  end
  return {
    seq = seq or '0', running = running or '0', since = since and whole[since] or tx.now, id = id or '0', note = note or '',
    edited = false,
  }
end

-- load_all reads the entries of some keys together, and returns those that the transaction did not have yet.
function entries.load_all(tx, keys)
  local loaded, missing = tx.mode_entries or {}, {}
  tx.mode_entries = loaded
  for i = 1, #keys do
    if loaded[keys[i]] == nil then
      missing[#missing + 1], loaded[keys[i]] = keys[i], false
    end
  end
  local found = batch.gather(tx.prefix .. 'modes:', BUCKET_WIDTH, missing)
  for i = 1, #missing do
    found[i] = entries.parse(tx, found[i])
    loaded[missing[i]] = found[i]
  end
  return found
end

function entries.get(tx, key)
  return tx.mode_entries and tx.mode_entries[key] or entries.load_all(tx, {key})[1]
end

-- edit returns a key's entry, which the next write will store.
function entries.edit(tx, key)
  local entry = entries.get(tx, key)
  if not entry.edited then
    local edited = tx.edited_modes or {}
    edited[#edited + 1] = key
    entry.edited, tx.edited_modes = true, edited
  end
  return entry
end

function entries.write(tx)
  local fields, emptied = {}, {}
  for _, key in ipairs(tx.edited_modes) do
    local entry = tx.mode_entries[key]
    entry.edited = false
    if entry.seq == '0' and entry.running == '0' then
      emptied[#emptied + 1] = key
    else
      local n = #fields
      fields[n + 1] = key
      fields[n + 2] = entry.seq .. ' ' .. entry.running .. ' ' .. digits[entry.since] .. ' ' .. entry.id .. ' ' .. entry.note
    end
  end
  tx.edited_modes = false
  batch.set_fields(tx.prefix .. 'modes:', BUCKET_WIDTH, fields)
  batch.delete_fields(tx.prefix .. 'modes:', BUCKET_WIDTH, emptied)
end

-- seen_key returns the hash with the digests of the payloads that a task has collected.
function entries.seen_key(tx, seq)
  return tx.prefix .. 'seen:' .. seq
end

return entries
