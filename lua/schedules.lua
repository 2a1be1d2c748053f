-- Reads the next schedules, in the order of their names.
--
-- from, to  bounds of the names, as ZRANGE BYLEX takes them
--
-- Returns the time, and for each schedule its name, revision, state and definition.
-- What cannot be read is '', or for the revision ?, so that the schedule can be replaced.
--use base
--use format

local found, bytes = {now}, 0
for _, name in ipairs(call('ZRANGE', schedules_key(), argument(), argument(), 'BYLEX', 'LIMIT', '0', '200')) do
  local key = PREFIX .. 'schedule:' .. name
  local fields = call('TYPE', key).ok == 'hash' and call('HMGET', key, 'revision', 'state', 'definition') or {}
  found[#found + 1] = {name, fields[1] ~= '' and fields[1] or '?', fields[2] or '', fields[3] or ''}
  bytes = bytes + #(fields[3] or '')
  if bytes > 2 * 1024 * 1024 then
    break
  end
end
return found
