-- Drops the messages that a partition has applied, and returns its next ones. For
-- this partition itself it also carries jobs onward, and asks for every outbox to
-- be relayed.
--
-- (guard)
-- partition
-- applied    the number of the last message that it has, or 0
--
-- Returns ok, the number of the last of the next messages, and those.
--use guard
--use fetch

local partition, applied = argument(), argument()
local box = feature('dependencies').box
local key = box.key(partition)

local answer = once(function()
  ignore_maxmemory()
  if call('ZREMRANGEBYSCORE', key, '-inf', applied) > 0 and call('EXISTS', key) == 0 then
    call('HDEL', box.index, partition)
  end
  if partition == box.here then
    box.resume_jobs()
    for _, other in ipairs(call('HKEYS', box.index)) do
      if call('EXISTS', box.key(other)) == 1 then
        box.leave_for_relay(other)
      else
        call('HDEL', box.index, other)
      end
    end
  end
  commit()
  if call('EXISTS', box.index, box.jobs) == 0 then
    set_timer('O', nil)
  end
  return 'ok'
end)

local messages, bytes, last = {}, 0, '0'
local piece = call('HGET', box.index, partition) == '1' and 1 or 256
while #messages < 256 and bytes < 2 * 1024 * 1024 do
  local found = call('ZRANGE', key, digits[#messages], digits[#messages + piece - 1], 'WITHSCORES')
  for i = 1, #found, 2 do
    messages[#messages + 1] = found[i]
    bytes = bytes + #found[i]
    last = found[i + 1]
  end
  if #found < 2 * piece then
    break
  end
end
return {answer, last, messages}
