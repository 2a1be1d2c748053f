-- Which task a held one waits for, so that its Reason can name it.
--use show
--use lane
--use mode

-- The key of each task that holds others back, or false.
local blocker_keys = memo(function(seq)
  return key_of(seq) or false
end)

local holders_of = memo(some_holders)

-- blocker_of returns the seq of the task that a waiting one waits for, what that is to
-- it, and how many such there are. It returns nil if the task waits for no other.
local function blocker_of(task)
  if task.settings.mode and marked(task, BEHIND) then
    return entries[task.settings.mode_key].running, 'predecessor', 1
  elseif not task.settings.lane or task.state ~= HELD or task.due > now then
    return nil
  end
  local lane = lane_named[task.settings.lane]
  if turn_of(lane, task) then
    return call('ZRANGE', lane.line, '0', '0')[1], 'first', 1
  end
  for _, seq in ipairs(holders_of[lane]) do
    if seq ~= task.seq then
      return seq, seq == lane.parked and 'resting' or 'running', lane.running + lane.resting - (marked(task, HOLDER) and 1 or 0)
    end
  end
  return nil
end

-- blockers returns a list for each task that waits for another: its position, that
-- task's key, and the rest of what blocker_of does.
local function blockers(tasks)
  local rows = {}
  for i, task in ipairs(tasks) do
    local seq, role, count = blocker_of(task)
    if seq and seq ~= task.seq and blocker_keys[seq] then
      rows[#rows + 1] = {i, blocker_keys[seq], role, count}
    end
  end
  return rows
end

-- show_with_blockers is show. With the part NEEDS, it adds the blockers of the tasks shown.
local function show_with_blockers(tasks, parts)
  local reply, shown = show(tasks, parts)
  reply[#reply + 1] = find(parts, NEEDS, 1, true) and blockers(shown) or {}
  return reply
end
