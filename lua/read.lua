-- Reads tasks by their seqs.
--
-- parts    the letters of the parts to return
-- type     the type under which they were listed
-- seqs...
--
-- Returns what show_with_blockers does.
--use blockers

local parts, task_type = argument(), argument()
return show_with_blockers(load_tasks({unpack(ARGV, arguments_read + 1)}, task_type), parts)
