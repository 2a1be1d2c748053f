-- What the checks share. A check of a key takes the transaction and the key's suffix, which is
-- what follows its family in its name. A check of one entry also takes the field and its value.
local body = require 'task.body'
local load = require 'task.load'

local checks = {}

-- About how many tasks or entries one call checks.
checks.PER_CALL = 500

-- report_key adds a problem of the task with a key, or with '' of none.
function checks.report_key(tx, kind, key, text)
  tx.problems[#tx.problems + 1] = {kind, key, text}
end

-- report adds a problem of the task with a seq, or with nil of none.
function checks.report(tx, kind, seq, text)
  checks.report_key(tx, kind, seq and body.key_at(tx, seq) or '', seq and 'task ' .. seq .. ' ' .. text or text)
end

function checks.task_at(tx, seq)
  return tx.tasks[seq] or load.tasks(tx, {seq})[1]
end

-- readable reports whether a task's record can be compared with anything.
-- One that cannot is reported once, from its page.
function checks.readable(task)
  return task and not task.unreadable
end

return checks
