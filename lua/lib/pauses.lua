-- Paused scopes. A scope is a type, SEP and an executor, of which '' stands for all.
--use base
--use format

local pauses

local function paused(task_type, executor)
  if not pauses then
    pauses = {}
    for _, scope in ipairs(call('SMEMBERS', pauses_key())) do
      pauses[scope] = true
    end
  end
  return next(pauses) ~= nil
    and (pauses[SEP] or pauses[task_type .. SEP] or pauses[SEP .. executor] or pauses[task_type .. SEP .. executor])
end
