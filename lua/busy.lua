-- Describes those of some lanes in which a policy holds a due task back.
--
-- names...
--
-- Returns a list for each: its name; the seq of the task whose turn is next; how many
-- due tasks wait; how many run; and the keys of some of its holders.
--use lane

local function held_back(task)
  return task and task.due <= now and (task.state == HELD or task.at > now)
end

-- waiting_in returns the task whose turn is next and how many are due, or nil if the lane is not busy.
local function waiting_in(lane)
  local first, due = call('ZRANGE', lane.line, '0', '1'), call('ZCOUNT', lane.line, '-inf', digits[now])
  if due > 0 and (first[2] or held_back(load_tasks(first)[1])) then
    return first[1], due
  elseif lane.parked ~= '' and held_back(load_tasks({lane.parked})[1]) then
    return lane.parked, 1
  end
  return nil
end

local rows = {}
for name in argument do
  local lane = lane_named[name]
  local next_seq, due = waiting_in(lane)
  if next_seq then
    local row = {name, next_seq, due, lane.running}
    for _, seq in ipairs(some_holders(lane)) do
      row[#row + 1] = key_of(seq)
    end
    rows[#rows + 1] = row
  end
end
return rows
