-- The short way to claim: for first attempts of plain tasks, on the first routes of the
-- worker's executor. It chooses and writes as pick.lua does, though one type may get a slot
-- that would have gone to another.
--use plain
--use claim
--use format

local FIRST_ROUTES = 32

local function pause_covers(task_type, executor)
  local scope = task_type .. SEP
  local pauses = call('SMISMEMBER', pauses_key(), SEP, scope, SEP .. executor, scope .. executor)
  return pauses[1] + pauses[2] + pauses[3] + pauses[4] > 0
end

-- plain_routes returns the worker's due routes among some heads, in their order, and the
-- moment when another will be due; or nil if a retry is due.
local function plain_routes(worker, heads)
  local near, types, routes, next_moment = {}, {}, {}, now_moment + SOON * 100
  for i = 1, #heads, 2 do
    local id, moment = heads[i], heads[i + 1] % BAND
    local name, band, retry, task_type = match(moment < next_moment and id or '', '^(W([0-4])([01])e[^\31]*)\31(.+)$')
    if name and (retry == '0' or worker.retry_slots > 0) then
      types[#types + 1] = task_type
      near[#types] = {id = id, name = name, band = band, retry = retry, type = task_type, moment = moment, taken = 0, spent = false}
    end
  end
  if not near[1] then
    return routes, next_moment
  end
  local handled, any_pause = call('SMISMEMBER', worker.handles, unpack(types)), call('EXISTS', pauses_key()) == 1
  for i, route in ipairs(near) do
    if handled[i] == 1 and not (any_pause and pause_covers(route.type, worker.executor)) then
      if route.moment > now_moment then
        next_moment = math.min(next_moment, route.moment)
      elseif route.retry == '1' then
        return nil
      else
        routes[#routes + 1] = route
      end
    end
  end
  return routes, next_moment
end

-- retry_is_due says whether the twin of a route that is to be served has a due task.
local function retry_is_due(routes, heads_key)
  for _, route in ipairs(routes) do
    local score = route.taken > 0 and call('ZSCORE', heads_key, 'W' .. route.band .. '1' .. sub(route.id, 4))
    if score and score % BAND <= now_moment then
      return true
    end
  end
  return false
end

-- starter returns a function from the record of a plain task that is due on a route to
-- its record once it has started. Neighbours differ at most in their due times.
local function starter(route, executor)
  local settings = route.type .. (executor ~= '' and '\31e' .. executor or '')
    .. (route.band ~= '2' and '\31p' .. digits[2 - route.band] or '')
  local untouched = '|0|0|0|0||||\n' .. settings
  local old_rest, new_rest
  return function(text)
    local _, last, due = find(text, '^W|0|(%d+)')
    local rest = due and sub(text, last + 1)
    if rest ~= old_rest then
      local ending = rest and sub(rest, 1, #untouched) == untouched and sub(rest, #untouched + 1)
      old_rest = rest
      new_rest = ending and plain_ending(ending) and '|' .. digits[now] .. '|0|0|||' .. token .. '|\n' .. settings .. ending
    end
    local waited = new_rest and now - due
    return waited and waited >= 0 and 'R|1|' .. due .. '|' .. string.format('%d', waited) .. new_rest
  end
end

-- take_plainly plans to start a route's next due tasks, up to share, and adds a batch
-- for each page of them. It returns how many they are, or nil if any is not plain.
local function take_plainly(worker, route, share, batches)
  local key, start_record = PREFIX .. 'index:' .. route.id, starter(route, worker.executor)
  local seqs = call('ZRANGE', key, '-inf', digits[now], 'BYSCORE', 'LIMIT', digits[route.taken], digits[share])
  local first, count = 1, #seqs
  while first <= count do
    local page, last = sub(seqs[first], 1, PAGE), first
    while last < count and sub(seqs[last + 1], 1, PAGE) == page do
      last = last + 1
    end
    local members = last - first + 1 == count and seqs or {unpack(seqs, first, last)}
    local fields, runs = rewrite(page, members, start_record)
    if not fields then
      return nil
    end
    batches[#batches + 1] = {page = page, seqs = members, fields = fields, runs = runs}
    first = last + 1
  end
  route.taken = route.taken + count
  route.spent = count < share
  -- A route with nothing due has a wrong head, which the long way mends.
  return route.taken > 0 and count or nil
end

-- share_slots shares the slots equally among the routes of each priority in turn. It
-- returns the batches to start and how many slots are left, or nil.
local function share_slots(worker, routes)
  local batches, slots = {}, worker.slots
  while slots > 0 do
    local round = {}
    for _, route in ipairs(routes) do
      if not route.spent and (not round[1] or route.band == round[1].band) then
        round[#round + 1] = route
      end
    end
    for i = 1, #round do
      local share = share_of(slots, #round - i + 1, worker, round[i].type)
      local count = share == 0 and 0 or take_plainly(worker, round[i], share, batches)
      if not count then
        return nil
      end
      slots = slots - count
    end
    if not round[1] then
      break
    end
  end
  return batches, slots
end

-- plan_claim only reads. It returns what claim_plainly needs, or nil if the claim is not plain.
local function plan_claim(worker)
  if worker.slots == 0 then
    return {routes = {}, next_moment = now_moment, batches = {}, slots = 0}
  elseif worker.urls and call('EXISTS', PREFIX .. 'heads:u') == 1 then
    return nil
  end
  local heads_key = PREFIX .. 'heads:e' .. worker.executor
  local heads = call('ZRANGE', heads_key, '0', digits[FIRST_ROUTES - 1], 'WITHSCORES')
  local routes, next_moment = plain_routes(worker, heads)
  if not routes then
    return nil
  end
  local batches, slots = share_slots(worker, routes)
  -- The heads that were not read may have more for it, or a retry that comes first.
  if not batches or #heads == 2 * FIRST_ROUTES and (slots > 0 or retry_is_due(routes, heads_key)) then
    return nil
  end
  return {heads_key = heads_key, routes = routes, next_moment = next_moment, batches = batches, slots = slots}
end

-- serve takes a route's claimed tasks off it, and puts it behind the others. It returns
-- the moment from which it wants a worker again.
local function serve(route, heads_key)
  local key = PREFIX .. 'index:' .. route.id
  call('ZREMRANGEBYRANK', key, '0', digits[route.taken - 1])
  running[route.type] = (running[route.type] or 0) + route.taken
  local due = first_score(key)
  if not due then
    call('ZREM', heads_key, route.id)
    call('HDEL', PREFIX .. 'directory:' .. route.type, route.name)
    return math.huge
  end
  local moment = head_moment(due)
  call('ZADD', heads_key, digits[route.band * BAND + moment], route.id)
  return moment
end

-- claim_plainly carries out a plan. It returns what pick does, and the claimed tasks as describe does.
local function claim_plainly(worker, plan)
  local batches, next_moment = plan.batches, plan.next_moment
  local described, listed = {}, ''
  for i, batch in ipairs(batches) do
    local seqs = concat(batch.seqs, ' ') .. ' '
    described[i] = {seqs, batch.runs, sound_bodies(call('HMGET', PREFIX .. 'bodies:' .. batch.page, unpack(batch.seqs)))}
    listed = listed .. seqs
  end
  -- The claim comes first, so that a script which fails later strands no task.
  if listed ~= '' then
    store_claim(listed, worker.lease)
  end
  for _, batch in ipairs(batches) do
    call('HSET', PREFIX .. 'records:' .. batch.page, unpack(batch.fields))
  end
  for _, route in ipairs(plan.routes) do
    if route.taken > 0 then
      next_moment = math.min(next_moment, serve(route, plan.heads_key))
    end
  end
  return plan.slots == 0 and 0 or (next_moment - now_moment) * 10, described
end
