-- Reads the task that a key names.
--
-- key
--
-- Returns what show does.
--use show

local key = argument()
local seq = seq_of(key)
return show(seq and load_tasks({seq}, match(key, '^....([^\31]*)')) or {}, PARTS .. NEEDS)
