-- Reads the next schedules, in the order of their names.
--
-- from, to  bounds of the names, as ZRANGE BYLEX takes them
--
-- Returns the time, and for each schedule its name, revision, state and definition.
--use base

local found, bytes = {now}, 0
for _, name in ipairs(call('ZRANGE', PREFIX .. 'schedules', argument(), argument(), 'BYLEX', 'LIMIT', '0', '200')) do
  local fields = call('HMGET', PREFIX .. 'schedule:' .. name, 'revision', 'state', 'definition')
  found[#found + 1] = {name, fields[1] or '', fields[2] or '', fields[3] or ''}
  bytes = bytes + #(fields[3] or '')
  if bytes > 2 * 1024 * 1024 then
    break
  end
end
return found
