-- Blocking and releasing tasks. Joined on demand with the outbox, as feature('dependencies').
--
-- A dependant asks each target's partition, which answers "met" at once or stores
-- an edge and answers when the target ends. One that stops waiting withdraws.
--
-- The part DEPENDENCIES has a line for each: "partition <absent><need>". absent
-- is + if the lack of a target meets it when it is first asked for, else -.
--use edge

-- call_mending is call, but deletes a key of the wrong type first. What that held is
-- lost anyway, and an error would hold up every later message and job.
local function call_mending(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) == 'table' and reply.err then
    if find(reply.err, 'WRONGTYPE', 1, true) then
      call('UNLINK', key)
    end
    return call(command, key, ...)
  end
  return reply
end

local function edge_of(task)
  return string.format('%04d %s %s', HERE + 0, task.seq, task.token)
end

local function id_bucket(key)
  return PREFIX .. 'ids:' .. sub(key, 1, BUCKET)
end

local function post_met(edge, need)
  local partition, wait = match(edge, '^0*(%d+) (.*)$')
  if partition then
    post(partition, 'm' .. wait .. '\n' .. need)
  end
end

local moved = 0

-- set_apart gives a sorted set to a job, so that it holds those who wait now
-- whatever happens to the task before the job is done.
local function set_apart(key)
  if call('EXISTS', key) == 1 then
    moved = moved + 1
    local name = digits[now_us] .. '.' .. digits[moved]
    call('RENAME', key, PREFIX .. 'job:' .. name)
    return name
  end
  return nil
end

-- drain returns a job that passes each member of its set, with its score, to send.
local function drain(send)
  return function(job, limit)
    local name, subject = match(job, '^([^\n]*)\n(.*)$')
    local members = name and call_mending('ZPOPMIN', PREFIX .. 'job:' .. name, digits[limit]) or {}
    for i = 1, #members, 2 do
      send(members[i], members[i + 1], subject)
    end
    return #members / 2, #members == 2 * limit and job or nil
  end
end

workers.r = drain(function(edge, _, need)
  post_met(edge, need)
end)

workers.w = drain(function(need, partition, edge)
  if need ~= '' then
    post(partition, 'w' .. edge .. '\n' .. need)
  end
end)

local function release_if_ready(task)
  if call('EXISTS', needs_key(task.seq)) == 0 then
    change(task)
    task.since = now
    admit(task, math.max(task.due, now), '')
  end
end

local PIECE = 64 * 1024

-- read_dependencies returns a piece of a task's list and the size of the whole, which is 0 if it is lost.
local function read_dependencies(task, offset)
  if marked(task, DEPENDENCIES) then
    local text = get_part(task, DEPENDENCIES) or ''
    return sub(text, offset + 1), #text
  end
  local size = part_size(task, DEPENDENCIES) or 0
  return offset < size and call('GETRANGE', part_key(task, DEPENDENCIES), digits[offset], digits[offset + PIECE]) or '', size
end

-- The job that asks for a task's dependencies, from an offset in their list.
function workers.a(job, limit)
  local seq, token, rerun, offset = match(job, '^(%d+) (%d+) (%d) (%d+)$')
  local task = seq and fetch_one(seq)
  if not task or task.state ~= BLOCKED or task.token ~= token or not call_mending('ZSCORE', needs_key(seq), '') then
    return 1
  end
  offset = whole(offset) or 0
  local text, size = read_dependencies(task, offset)
  local needs, edge, read = {}, edge_of(task), 0
  while #needs < 2 * limit do
    local last = find(text, '\n', read + 1, true)
    local partition, absent, need = match(last and sub(text, read + 1, last - 1) or '', DEPENDENCY_LINE)
    if not partition then
      break
    end
    append(needs, {partition, need})
    post(partition, 'a' .. (rerun == '1' and '+' or absent) .. edge .. '\n' .. need)
    read = last
  end
  call_all('ZADD', needs_key(seq), needs)
  if read == 0 then
    -- Running it without all that it depends on would be worse.
    finish(task, FAILED, 'damaged')
  elseif offset + read < size then
    return #needs / 2, concat({seq, token, rerun, digits[offset + read]}, ' ')
  else
    call('ZREM', needs_key(seq), '')
    release_if_ready(task)
  end
  return #needs / 2
end

-- The job that starts the jobs which a bulk operation has put off.
function workers.b(batch, limit)
  local jobs = call_mending('LPOP', PREFIX .. 'batch:' .. batch, digits[limit]) or {}
  for _, job in ipairs(jobs) do
    start_job(job)
  end
  return math.ceil(#jobs / 4), #jobs == limit and batch or nil
end

local function start_batch(batch)
  set_timer('B' .. batch, nil)
  start_job('b' .. batch)
end

function handlers.b(batches)
  for _, batch in ipairs(batches) do
    start_batch(batch)
  end
end

function handlers.a(asks)
  local keys = {}
  for i, ask in ipairs(asks) do
    keys[i] = match(ask, '\n.(.*)$') or ''
  end
  for i, target in ipairs(fetch_keys(keys)) do
    local absent, edge, need = match(asks[i], '^(.)([^\n]*)\n(.+)$')
    if not need or target and find(classes_met(target), sub(need, 1, 1), 1, true) or not target and absent == '+' then
      post_met(edge or '', need)
    else
      call_mending('ZADD', edges_key(need), '0', edge)
      if not target then
        call('HSET', id_bucket(keys[i]), keys[i], ABSENT)
      end
    end
    -- The mark also exempts a target from the cap, so one that has ended gets it too.
    if target and (not marked(target, AWAITED) or wrongly_capped(target)) then
      change(target)
      set_mark(target, AWAITED, true)
    end
  end
end

function handlers.m(answers)
  local seqs = {}
  for i, answer in ipairs(answers) do
    seqs[i] = match(answer, '^%d*')
  end
  for i, task in ipairs(fetch(seqs)) do
    local token, need = match(answers[i], ' (%d+)\n(.+)$')
    if task and task.state == BLOCKED and task.token == token and call_mending('ZREM', needs_key(task.seq), need) == 1 then
      release_if_ready(task)
    end
  end
end

-- A withdrawal covers the task's earlier waits too, since a damaged one has lost its token.
function handlers.w(withdrawals)
  for _, withdrawal in ipairs(withdrawals) do
    local edge, need, key = match(withdrawal, '^([^\n]*)\n(.(.+))$')
    if key and call_mending('ZREMRANGEBYLEX', edges_key(need), '[' .. match(edge, '^%d* ?%d*'), '[' .. edge) ~= 0 and not has_edges(key)
      and call('HGET', id_bucket(key), key) == ABSENT then
      call('HDEL', id_bucket(key), key)
    end
  end
end

-- The span of a pin is in ms: 0 takes it off, and -1 is until further notice.
function handlers.p(pins)
  for _, text in ipairs(pins) do
    local span, key = match(text, '^(%-?%d+)\n(.+)$')
    local task = whole(span) and fetch_key(key)
    if task and (span == '-1' or marked(task, PINNED)) then
      pin(task, span + 0)
    end
  end
end

-- These take off only the pins that would run out.
function handlers.u(keys)
  for _, task in ipairs(fetch_keys(keys)) do
    if task and call('ZSCORE', TIMERS, 'P' .. task.seq) then
      pin(task, 0)
    end
  end
end

-- block makes a task wait for its dependencies. On a rerun, those that are absent
-- are met. batch, unless it is '', puts off the asking until that batch is started.
local function block(task, due, rerun, batch)
  change(task)
  task.state, task.due, task.at, task.cause, task.token = BLOCKED, due, due, '', digits[now_us]
  call_mending('ZADD', needs_key(task.seq), batch == '' and ASKING or PUT_OFF, '')
  local job = 'a' .. concat({task.seq, task.token, rerun and '1' or '0', '0'}, ' ')
  if batch == '' then
    start_job(job)
  else
    call('RPUSH', PREFIX .. 'batch:' .. batch, job)
  end
end

-- withdraw ends the wait of a Blocked task.
local function withdraw(task)
  local name = set_apart(needs_key(task.seq))
  if name then
    start_job('w' .. name .. '\n' .. edge_of(task))
  end
end

local function release(task, classes)
  for class in string.gmatch(stored_key(task) and classes or '', '.') do
    -- A bulk operation takes the edges, to release them at its end: see stages.lua.
    if task.put_off then
      task.put_off(class .. task.key)
    end
    local name = set_apart(edges_key(class .. task.key))
    if name then
      start_job('r' .. name .. '\n' .. class .. task.key)
    end
  end
end

local function ended(task)
  release(task, classes_met(task))
end

-- gone notes whether anyone still waits for a task that is being deleted.
local function gone(task)
  release(task, IF_EXISTS)
  task.still_awaited = task.key and has_edges(task.key)
end

return {box = box, block = block, withdraw = withdraw, ended = ended, gone = gone, start_batch = start_batch}
