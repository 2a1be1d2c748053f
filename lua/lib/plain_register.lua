-- The short way to register: for tasks with small contents, and with no mode, lane,
-- IgnoreAfter, pin, dependency or dependant. It writes what registering.lua would.
--use registration

-- How many tasks repay the one more command that keeps their route out of its compact encoding.
local WORTH_LOOSENING = 8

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
  if size < 2 * WORTH_LOOSENING then
    call('ZADD', route_key, due, unpack(fields, 1, size - 1))
  else
    -- As with a page, one long member spares each of these a search from end to end.
    local long = string.rep(' ', 65)
    call('ZADD', route_key, due, long, due, unpack(fields, 1, size - 1))
    call('ZREM', route_key, long)
  end
end

-- create_plainly makes the tasks of a group, up to one that is not plain. It returns
-- a character for each that it took, c for created or d for a duplicate, and how many are new.
local function create_plainly(group, options, route_key, due)
  local count, created_at = ARGV[group + COUNT], string.format('%d', now)
  due = due == now and created_at or string.format('%d', due)
  local record = 'W|0|' .. due .. '|0|0|0|0||||\n' .. ARGV[group]

  -- This write can grow, so as a script's first it fails at maxmemory before anything is written.
  local reserved = call('HINCRBY', KEYS[2], SEQ_FIELD, count)
  count = count + 0
  -- Lua grows a table slowly, so this one is made at its full size.
  local fields, size = {unpack(ARGV, 1, 2 * count)}, 0
  local before, outcomes, tens = reserved - count, '', nil
  local number, noted = before, before
  for at = group + FIRST_KEY, group + FIRST_KEY + 2 * (count - 1), 2 do
    local key, content, unit = ARGV[at], ARGV[at + 1], (number + 1) % 10
    if #content > SMALL then
      break
    elseif unit == 0 or not tens then
      -- Formatting a number costs several times as much as joining a digit.
      tens = string.format('%d', (FIRST_SEQ + number + 1 - unit) / 10)
    end
    local seq, bucket = tens .. sub('0123456789', unit + 1, unit + 1), PREFIX .. 'ids:' .. sub(key, 1, BUCKET)
    if call('HSETNX', bucket, key, seq) == 1 then
      number = number + 1
      size = size + 2
      fields[size - 1] = seq
      fields[size] = created_at .. ' ' .. key .. '\n' .. options .. '\n' .. content
      if number % 1000 == 999 then
        store_page(fields, size, record, route_key, due)
        size = 0
      end
    else
      seq = call('HGET', bucket, key)
      if match(call('HGET', PREFIX .. 'bodies:' .. sub(seq, 1, PAGE), seq) or '', '^%d+ ([^\n]*)') ~= key then
        break
      end
      outcomes = outcomes .. string.rep('c', number - noted) .. 'd'
      noted = number
    end
  end
  if size > 0 then
    store_page(fields, size, record, route_key, due)
  end
  if number < reserved then
    call('HINCRBY', KEYS[2], SEQ_FIELD, string.format('%d', number - reserved))
  end
  loosen_page(before, number)
  return outcomes .. string.rep('c', number - noted), number - before
end

-- register_plainly takes the group whose arguments begin at group, as far as it is
-- plain, and returns the characters of create_plainly.
local function register_plainly(group)
  local settings = ARGV[group]
  if ARGV[group + TERMS] ~= '' or find(settings, '\31[ik]') then
    return ''
  end
  local task_type, executor, url, priority = match(settings, '^([^\31]+)'), '', false, 0
  local options = sub(settings, #task_type + 1)
  if find(options, '\31[eup]') then
    executor = match(options, '\31e([^\31]*)') or ''
    url = find(options, '\31u')
    priority = match(options, '\31p(%-?%d)') or 0
  end
  local band, due = 2 - priority, read_timing(ARGV[group + TIMING])
  local name = 'W' .. sub('01234', band + 1, band + 1) .. (url and '0u' or '0e') .. executor
  local route = name .. SEP .. task_type
  local outcomes, created = create_plainly(group, options, PREFIX .. 'index:' .. route, due)

  local heads, moment = PREFIX .. (url and 'heads:u' or 'heads:e' .. executor), head_moment(due)
  if created > 0 and call('ZADD', heads, 'LT', 'CH', string.format('%d', band * BAND + moment), route) == 1 then
    if call('HSETNX', PREFIX .. 'directory:' .. task_type, name, '') == 1 then
      call('ZADD', PREFIX .. 'types', '0', task_type)
    end
    if moment < now_moment + SOON * 100 then
      publish('wake', 'route', string.format('%d', (moment - now_moment) * 10) .. SEP .. route)
    end
  end
  return outcomes
end
