-- Counts the tasks of the next types, in the order of their names.
--
-- from, to  bounds of the names, as ZRANGE BYLEX takes them
-- limit
--
-- Returns the paused scopes, and the types. Each of those is a list: its name; 1 if it is
-- paused, else 0; how many of its tasks are due; the ms since the oldest of them was; and the
-- name and size of each index.
--use index
--use pauses

local found = {}
for i, task_type in ipairs(call('ZRANGE', TYPES, argument(), argument(), 'BYLEX', 'LIMIT', '0', argument())) do
  local row = {task_type, paused(task_type, '') and 1 or 0, 0, 0}
  for j, index in ipairs(indexes_of_type(task_type)) do
    if index.state == WAITING and not paused(task_type, sub(index.name, 5)) then
      row[3] = row[3] + call('ZCOUNT', index.key, '-inf', digits[now])
      row[4] = math.max(row[4], now - (first_score(index.key) or now))
    end
    row[2 * j + 3] = index.name
    row[2 * j + 4] = index.key and call('ZCARD', index.key) or whole(call('HGET', directory_key(task_type), RUNNING)) or 0
  end
  found[i] = row
end
return {call('SMEMBERS', pauses_key()), found}
