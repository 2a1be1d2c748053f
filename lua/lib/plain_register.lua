-- The short way to register: for tasks with small contents, and with no mode, lane,
-- IgnoreAfter, pin, dependency or dependant. It writes what registering.lua would.
--use registration

-- store_page writes new tasks of one page. fields has each seq and its body.
local function store_page(fields, size, record, route_key, due)
  local page = sub(fields[1], 1, PAGE)
  call('HSET', PREFIX .. 'bodies:' .. page, unpack(fields, 1, size))
  for i = 2, size, 2 do
    fields[i] = record
  end
  call('HSET', PREFIX .. 'records:' .. page, unpack(fields, 1, size))
  for i = 2, size, 2 do
    fields[i] = due
  end
  call('ZADD', route_key, due, unpack(fields, 1, size - 1))
end

-- is_duplicate says whether the ID index leads from a key to a task that has it.
local function is_duplicate(key, bucket)
  local seq = call('HGET', bucket, key)
  return match(call('HGET', PREFIX .. 'bodies:' .. sub(seq, 1, PAGE), seq) or '', '^%d+ ([^\n]*)') == key
end

-- register_plainly takes the group whose arguments begin at first, up to a task that
-- is not plain. It returns a character for each that it took: c, created, or d, a duplicate.
local function register_plainly(first)
  local settings, timing, terms, count = unpack(ARGV, first, first + 3)
  if terms ~= '' or find(settings, '\31[ik]') then
    return ''
  end
  local task_type, options = match(settings, '^([^\31]+)(.*)$')
  local band, due = 2 - (match(options, '\31p(%-?%d)') or 0), read_timing(timing)
  local pool = (find(options, '\31u') and 'u' or 'e') .. (match(options, '\31e([^\31]*)') or '')
  local name = 'W' .. sub('01234', band + 1, band + 1) .. '0' .. pool
  local route, created_at = name .. SEP .. task_type, string.format('%d', now)
  local due_at = due == now and created_at or string.format('%d', due)
  local record, route_key = 'W|0|' .. due_at .. '|0|0|0|0||||\n' .. settings, PREFIX .. 'index:' .. route

  -- This write can grow, so as a script's first it fails at maxmemory before anything is written.
  local reserved = call('HINCRBY', KEYS[2], 'seq', count)
  local before = reserved - count
  -- Lua grows a table slowly, so this one is made at its full size.
  local fields, size = {unpack(ARGV, first, first + 2 * count - 1)}, 0
  local number, outcomes, noted, tens = before, '', before, nil
  for at = first + 4, first + 2 + 2 * count, 2 do
    local key, content, unit = ARGV[at], ARGV[at + 1], (number + 1) % 10
    if #content > SMALL then
      break
    elseif unit == 0 or not tens then
      tens = string.format('%d', (FIRST_SEQ + number + 1 - unit) / 10)
    end
    local seq, bucket = tens .. sub('0123456789', unit + 1, unit + 1), PREFIX .. 'ids:' .. sub(key, 1, BUCKET)
    if call('HSETNX', bucket, key, seq) == 1 then
      number = number + 1
      size = size + 2
      fields[size - 1] = seq
      fields[size] = created_at .. ' ' .. key .. '\n' .. options .. '\n' .. content
      if number % 1000 == 999 then
        store_page(fields, size, record, route_key, due_at)
        size = 0
      end
    elseif is_duplicate(key, bucket) then
      outcomes = outcomes .. string.rep('c', number - noted) .. 'd'
      noted = number
    else
      break
    end
  end
  if size > 0 then
    store_page(fields, size, record, route_key, due_at)
  end
  if number < reserved then
    call('HINCRBY', KEYS[2], 'seq', string.format('%d', number - reserved))
  end
  if number == before then
    return outcomes
  end
  loosen_page(before, number)

  local moment = math.min(math.max(due * 100, now_moment), BAND - 1)
  local heads = PREFIX .. 'heads:' .. (sub(pool, 1, 1) == 'u' and 'u' or pool)
  if call('ZADD', heads, 'LT', 'CH', string.format('%d', band * BAND + moment), route) == 1 then
    if call('HSETNX', PREFIX .. 'directory:' .. task_type, name, '') == 1 then
      call('ZADD', PREFIX .. 'types', '0', task_type)
    end
    if moment < now_moment + SOON * 100 then
      publish('wake', 'route', string.format('%d', (moment - now_moment) * 10) .. SEP .. route)
    end
  end
  return outcomes .. string.rep('c', number - noted)
end
