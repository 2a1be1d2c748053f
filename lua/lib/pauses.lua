-- Paused scopes. A scope is a type, or '' for every type.
--use base

local PAUSES = PREFIX .. 'pauses'

local pauses

local function paused(task_type)
  if not pauses then
    pauses = {}
    for _, scope in ipairs(call('SMEMBERS', PAUSES)) do
      pauses[scope] = true
    end
  end
  return pauses[''] or pauses[task_type] or false
end
