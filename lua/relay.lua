-- Drops the messages that a partition has applied, and returns its next ones. For
-- this partition itself it also carries jobs onward, and asks for every outbox to
-- be relayed.
--
-- (guard)
-- address    that of the partition, as outbox.lua describes it
-- applied    the number of the last message that it has, or 0
-- count      how many partitions there are
--
-- Returns ok, the number of the last of the next messages, and those, with '' for
-- any that is damaged.
--use once
--use fetch
--use format

local address, applied, count = argument(), argument(), argument() + 0
local box = feature('dependencies').box
local key = box.key(address)

local function is_address(name, suffix)
  local number = whole(match(name, '^%d+'))
  return number and number < count and digits[number] .. suffix == name
end

local function relay_all(suffix)
  for _, other in ipairs(call('HKEYS', box.index(suffix))) do
    if is_address(other, suffix) and call('EXISTS', box.key(other)) == 1 then
      box.leave_for_relay(other)
    else
      call('UNLINK', box.key(other))
      call('HDEL', box.index(suffix), other)
    end
  end
end

local answer = once(function()
  ignore_maxmemory()
  -- A number that was never issued would make the partition take later messages for repeats.
  local dropped = call('ZREMRANGEBYSCORE', key, digits[box.last_number(address) + 1], '+inf')
  if dropped + call('ZREMRANGEBYSCORE', key, '-inf', applied) > 0 and call('EXISTS', key) == 0 then
    call('HDEL', box.index(address), address)
  end
  if address == box.here then
    box.resume_jobs()
    relay_all('')
    relay_all(FENCED_SUFFIX)
  end
  commit()
  if call('EXISTS', box.index(''), box.jobs) == 0 then
    set_timer('O', nil)
  end
  if fenced and call('EXISTS', box.index(FENCED_SUFFIX)) == 0 then
    set_timer('O' .. FENCED_SUFFIX, nil)
  end
  return 'ok'
end)

local messages, bytes, last = {}, 0, '0'
local piece = call('HGET', box.index(address), address) == '1' and 1 or 256
while #messages < 256 and bytes < 2 * 1024 * 1024 do
  local found = call('ZRANGE', key, digits[#messages], digits[#messages + piece - 1], 'WITHSCORES')
  for i = 1, #found, 2 do
    messages[#messages + 1] = whole(match(found[i], '^%d+')) == found[i + 1] + 0 and found[i] or ''
    bytes = bytes + #found[i]
    last = found[i + 1]
  end
  if #found < 2 * piece then
    break
  end
end
return {answer, last, messages}
