-- The invariants of mode keys.
local const = require 'constants'
local flags = require 'task.flags'
local ENDED = require('task.record').ENDED
local entries = require 'mode.entries'
local checks = require 'check.checks'

local readable, report, task_at = checks.readable, checks.report, checks.task_at

local check = {}

-- task checks a task that has a mode, and is Waiting, Held or Running.
function check.task(tx, task)
  local entry, seq = entries.get(tx, task.mode_key), task.seq
  if flags.has(task, flags.SUPERSEDED) then
    if entry.running ~= seq then
      report(tx, 'mode', seq, 'has a successor that does not wait for it')
    end
  elseif task.mode == const.UPDATE and entry.seq ~= seq then
    report(tx, 'mode', seq, 'is not known as the newest of its key')
  elseif flags.has(task, flags.PREDECESSOR_RUNNING) ~= (entry.running ~= '0') then
    report(tx, 'mode', seq, 'and its key disagree on whether a predecessor runs')
  elseif task.mode == const.COLLECT and entry.seq == seq and redis.call('EXISTS', entries.seen_key(tx, seq)) == 0 then
    report(tx, 'mode', seq, 'collects, and lacks its digests')
  end
end

function check.entry(tx, _, key, text)
  local entry = entries.parse(tx, text)
  for field, seq in pairs({seq = entry.seq, running = entry.running}) do
    local task = seq ~= '0' and task_at(tx, seq)
    local stale = readable(task) and (task.mode_key ~= key or field == 'running' and task.state ~= const.RUNNING
      or task.mode ~= const.UPDATE and (task.started > 0 or ENDED[task.state]))
    if seq ~= '0' and (not task or stale) then
      report(tx, 'mode', seq, 'does not belong to mode key ' .. key)
    end
  end
  if entry.seq == '0' and entry.running == '0' then
    report(tx, 'mode', nil, 'mode key ' .. key .. ' names no task')
  end
end

function check.seen(tx, seq)
  local task = task_at(tx, seq)
  if not task or readable(task) and (task.mode ~= const.COLLECT or entries.get(tx, task.mode_key).seq ~= seq) then
    report(tx, 'mode', seq, 'collects no more, and still has its digests')
  end
end

return check
