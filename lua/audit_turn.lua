-- Lets one worker at a time audit the namespace, with a rest between audits. It runs in partition 0.
--
-- rest   in ms, until the next turn
-- force  1 to set that even if the last rest is not over, else 0
--
-- Returns 0 if it has set the rest, and otherwise how many ms are left of the last one.
--use base

local key, rest, force = PREFIX .. 'lock:audit', argument(), argument() == '1'

local left = call('PTTL', key)
if left > 0 and not force then
  return left
end
ignore_maxmemory()
call('SET', key, '', 'PX', rest)
return 0
