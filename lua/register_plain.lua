-- Registers tasks that have no mode, lane, pin or dependency. It is register.lua
-- without the libraries for those, which Redis would pay for on every call.
--
-- (guard)
-- (registering)...
--
-- Returns what register.lua does; or, having changed nothing, awaited if some task
-- waits for one of them, which is then for register.lua.
--use guard
--use create

return (once(function()
  begin_creating()
  local keys, first = {}, arguments_read + 1
  for at = first, #ARGV, STRIDE do
    keys[#keys + 1] = ARGV[at]
  end
  local found, awaited = look_up(keys, load_tasks)
  if awaited then
    return 'awaited'
  end
  local outcomes = {}
  for i = 1, #keys do
    local key, at = keys[i], first + STRIDE * (i - 1)
    if found[key] then
      outcomes[i] = 'd'
    else
      found[key] = create(key, settings_of[ARGV[at + 1]], timings[ARGV[at + 2]].due, ARGV[at + 4], '')
      outcomes[i] = 'c'
    end
  end
  commit()
  end_creating()
  return concat(outcomes)
end))
