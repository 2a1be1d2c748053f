-- Registers tasks.
--
-- (guard)
-- (registering)...
--
-- Returns what register does.
--use guard
--use registering

return (once(function()
  local outcomes = register(ARGV, arguments_read + 1)
  commit()
  return outcomes
end))
