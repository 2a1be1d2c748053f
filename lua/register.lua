-- Registers tasks.
--
-- (guard)
-- (registration)...
--
-- Returns what register does.
--use guard

if first_answer then
  return first_answer
end

local conclude = remember
--use register_groups
