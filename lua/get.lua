-- Reads the task that a key names.
--
-- key
--
-- Returns what show_with_blockers does.
--use blockers

local key = argument()
local seq = seq_of(key)
return show_with_blockers(seq and load_tasks({seq}, match(key, '^....([^\31]*)')) or {}, PARTS .. NEEDS)
