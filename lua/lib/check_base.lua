-- What the checks share. suffix is what follows the family in
-- the name of the key being checked.
--use describe
--use format
--use retention

local CLAIMS = PREFIX .. 'claims'
local suffix
local problems, shown = {}, {}

local function report(kind, seq, text)
  problems[#problems + 1] = {kind, seq and key_of(seq) or '', seq and 'task ' .. seq .. ' ' .. text or text}
end

local function task_at(seq)
  return load_tasks({seq})[1]
end

-- readable says whether a task's record can be compared with anything. One that
-- cannot is reported once, from its page.
local function readable(task)
  return task and not task.unreadable
end
