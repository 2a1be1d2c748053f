-- Pauses a scope, or lifts every pause that lies within it.
--
-- (guard)
-- verb   pause or resume
-- scope
--use guard
--use pauses
--use timers

local verb, scope = argument(), argument()

return (once(function()
  ignore_maxmemory()
  if verb == 'pause' then
    call('SADD', PAUSES, scope)
    return 'ok'
  end
  for _, other in ipairs(call('SMEMBERS', PAUSES)) do
    if scope == '' or scope == other then
      call('SREM', PAUSES, other)
    end
  end
  publish('wake', 'resume', '')
  return 'ok'
end))
