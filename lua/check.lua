-- Checks keys against the invariants. It writes nothing, and each call sees one
-- instant, so work that goes on meanwhile raises no alarm.
--
-- cursor    where to go on in the first key: 0, or what the last call returned
-- names...  the keys, without the partition's prefix
--
-- Returns how many keys it has finished, and the cursor in the next; the time and
-- the tasks of the pages that it met, whose contents only the caller can check;
-- and for each problem a kind, the key of the task or '', and a description.
local transaction = require 'base.transaction'
local describe = require 'read.describe'
local checks = require 'check.checks'
local families = require 'check.families'
local task_checks = require 'check.tasks'

local call = redis.call

-- check_entries checks some entries of a key from a cursor on, and returns the next cursor.
local function check_entries(tx, key, suffix, family, cursor)
  local step = call(family.type == 'hash' and 'HSCAN' or 'ZSCAN', key, cursor, 'COUNT', family.step or '250')
  for i = 1, #step[2], 2 do
    family.entry(tx, suffix, step[2][i], step[2][i + 1])
  end
  tx.steps_left = tx.steps_left - #step[2]
  return step[1]
end

-- check_key returns the cursor from which to go on in the key, which is 0 once it is done.
local function check_key(tx, name, cursor)
  local key, family_name, suffix = tx.prefix .. name, string.match(name, '^(%l*):?(.*)$')
  local kind, family = call('TYPE', key).ok, families.BY_NAME[family_name]
  if kind == 'none' or tx.fenced and families.FENCE_KEYS[name] then
    return '0'
  elseif not family or kind ~= family.type then
    checks.report(tx, 'key', nil, 'unexpected ' .. kind .. ' ' .. key)
  elseif family.expires and call('PTTL', key) == -1 then
    checks.report(tx, 'key', nil, key .. ' never expires')
  elseif family.in_steps then
    return family.in_steps(tx, suffix, cursor)
  elseif family.whole then
    family.whole(tx, suffix)
  elseif family.entry then
    return check_entries(tx, key, suffix, family, cursor)
  end
  return '0'
end

return transaction.script(function(tx)
  tx.problems, tx.shown = {}, {}
  local cursor, finished = transaction.argument(tx), 0
  for name in transaction.argument, tx do
    local ok, result = pcall(check_key, tx, name, cursor)
    if not ok then
      -- Mostly another key has the wrong type, which its own check reports.
      local why = type(result) == 'table' and result.err or result
      checks.report(tx, 'key', nil, tx.prefix .. name .. ' cannot be checked: ' .. why)
    end
    cursor = ok and result or '0'
    if cursor == '0' then
      finished = finished + 1
    end
    tx.steps_left = tx.steps_left - 2
    if cursor ~= '0' or tx.steps_left <= 0 then
      break
    end
  end
  return {finished, cursor, tx.now, describe.tasks(tx, tx.shown, task_checks.ATTACHMENTS), tx.problems}
end)
