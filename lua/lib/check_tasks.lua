-- The invariants of one task.
--use check_lanes
--use check_dependencies

local function check_place(task)
  local index, seq = index_of(task), task.seq
  if not index.key then
    if not find(call('HGET', CLAIMS, task.token) or '', seq, 1, true) then
      report('claim', seq, 'is running but in no claim')
    end
  elseif (call('ZSCORE', index.key, seq) or -1) + 0 ~= task.at then
    report('index', seq, 'is not where its record puts it in index ' .. index.name)
  end
  if call('HEXISTS', directory_key(index.type), index.name) == 0 then
    report('count', seq, 'is not counted')
  end
  local timer = timer_of(task)
  if timer and (call('ZSCORE', TIMERS, seq) or -1) + 0 ~= timer then
    report('timer', seq, 'lacks its timer')
  end
end

local function check_task(task)
  local seq, key = task.seq, key_of(task.seq)
  if task.unreadable then
    return report('record', seq, 'has an unreadable record')
  elseif not key then
    report('body', seq, 'has an unreadable body')
  elseif seq_of(key) ~= seq then
    report('id', seq, 'is not in the ID index')
  end
  if seq - FIRST_SEQ > (whole(call('HGET', KEYS[2], SEQ_FIELD)) or 0) then
    report('count', seq, "is ahead of the partition's counter")
  end
  check_place(task)
  check_blocked(task)
  if not ENDED[task.state] and task.state ~= BLOCKED then
    check_holds(task)
  end
  for part in string.gmatch(PARTS, '.') do
    if marked(task, part) and call('HEXISTS', part_page(task, part), seq) == 0
      or marked(task, string.upper(part)) and call('EXISTS', part_key(task, part)) == 0 then
      report('part', seq, 'lacks its part ' .. part)
    end
  end
  if key then
    shown[#shown + 1] = task
  end
end

local function check_page(cursor)
  local seqs, first = {}, cursor + 0
  for offset = first, math.min(first + 124, 999) do
    seqs[#seqs + 1] = suffix .. string.format('%03d', offset)
  end
  for i, record in ipairs(gather('records:', PAGE, seqs)) do
    local task = record and task_at(seqs[i])
    if task and not afford(task, CONTENT .. COLLECTED .. DEPENDENCIES) then
      return digits[first + i - 1]
    elseif task then
      check_task(task)
    end
  end
  return digits[(first + #seqs) % 1000]
end
