-- Pauses a scope, or lifts every pause that lies within it.
--
-- (guard)
-- verb   pause or resume
-- scope
--use once
--use pauses
--use timers

local verb, scope = argument(), argument()

return (once(function()
  ignore_maxmemory()
  if verb == 'pause' then
    call('SADD', pauses_key(), scope)
    return 'ok'
  end
  local task_type, executor = match(scope, '^(.*)\31(.*)$')
  for _, other in ipairs(call('SMEMBERS', pauses_key())) do
    local its_type, its_executor = match(other, '^(.*)\31(.*)$')
    if (task_type == '' or task_type == its_type) and (executor == '' or executor == its_executor) then
      call('SREM', pauses_key(), other)
    end
  end
  publish('wake', 'resume', '')
  return 'ok'
end))
