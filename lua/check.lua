-- Checks keys against the invariants. It writes nothing, and each call sees one
-- instant, so work that goes on meanwhile raises no alarm.
--
-- cursor    where to go on in the first key: 0, or what the last call returned
-- names...  the keys, without the partition's prefix
--
-- Returns how many keys it has finished, and the cursor in the next; the time and
-- the tasks of the pages that it met, whose contents only the caller can check;
-- and for each problem a kind, the key of the task or '', and a description.
--use check_keys

local function check_key(name, cursor)
  local key, family, rest = PREFIX .. name, match(name, '^(%l*):?(.*)$')
  local kind, rules = call('TYPE', key).ok, FAMILIES[family]
  suffix = rest
  if kind == 'none' or fenced and FENCE_KEYS[name] then
    return '0'
  elseif not rules or kind ~= rules[1] then
    report('key', nil, 'unexpected ' .. kind .. ' ' .. key)
  elseif rules.expires and call('PTTL', key) == -1 then
    report('key', nil, key .. ' never expires')
  elseif family == 'records' then
    steps_left = 0
    return check_page(cursor)
  elseif rules.whole then
    rules.whole()
  elseif rules[2] then
    local step = call(kind == 'hash' and 'HSCAN' or 'ZSCAN', key, cursor, 'COUNT', family == 'claims' and '5' or '250')
    for i = 1, #step[2], 2 do
      rules[2](step[2][i], step[2][i + 1])
    end
    steps_left = steps_left - #step[2]
    return step[1]
  end
  return '0'
end

local cursor, finished = argument(), 0
for name in argument do
  local ok, next_cursor = pcall(check_key, name, cursor)
  if not ok then
    -- Mostly another key has the wrong type, which its own check reports.
    report('key', nil, PREFIX .. name .. ' cannot be checked: ' .. (type(next_cursor) == 'table' and next_cursor.err or next_cursor))
  end
  cursor = ok and next_cursor or '0'
  if cursor == '0' then
    finished = finished + 1
  end
  steps_left = steps_left - 2
  if cursor ~= '0' or steps_left <= 0 then
    break
  end
end
return {finished, cursor, now, describe(shown, CONTENT .. COLLECTED .. DEPENDENCIES), problems}
