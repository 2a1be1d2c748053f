-- Choosing the tasks that a worker starts.
--use claims
--use pauses

local CLAIM_PARTS = CONTENT .. CHECKPOINT
local HEADS_PAGE = 32
-- A claim that needs more rounds than this is left to the next call.
local ROUNDS = 32

-- due_routes returns the first-attempt routes of a band on which the worker has
-- something due, or on whose retry route it has, least recently served first. It
-- lowers worker.next_us to the first such time that is still to come.
local function due_routes(worker, band)
  local found, seen, key = {}, {}, heads_key(band)
  for first = 0, math.huge, HEADS_PAGE do
    local heads = call('ZRANGE', key, digits[first], digits[first + HEADS_PAGE - 1], 'WITHSCORES')
    for i = 1, #heads, 2 do
      local at = heads[i + 1] + 0
      if at >= worker.next_us or #found == worker.slots then
        return found
      end
      local retry, task_type = match(heads[i], '^W%d([01])\31(.+)$')
      local route = retry and indexes[task_type][WAITING .. band .. '0']
      if route and not seen[route] and (retry == '0' or worker.retry_slots > 0)
        and worker.handles[task_type] and not paused(task_type) then
        if at > now_us then
          worker.next_us = at
          return found
        end
        found[#found + 1], seen[route] = route, true
      end
    end
    if #heads < 2 * HEADS_PAGE then
      return found
    end
  end
end

local function due_tasks(route, limit)
  if limit == 0 then
    return {}
  end
  moves[route].served = true
  return fetch_members(route, due_members(route.key, now, limit))
end

local function earlier(a, b)
  if a.at ~= b.at then
    return a.at < b.at
  end
  return a.seq < b.seq
end

-- take starts up to share tasks from a route and its retry route, in due order.
local function take(worker, route, share)
  local retry_route = indexes[route.type][sub(route.name, 1, 2) .. '1']
  local tasks, retries = due_tasks(route, share), due_tasks(retry_route, math.min(share, worker.retry_slots))
  if retries[1] then
    for _, task in ipairs(retries) do
      tasks[#tasks + 1] = task
    end
    table.sort(tasks, earlier)
  end
  for i = 1, math.min(share, #tasks) do
    local task = tasks[i]
    if task.at > now then
      -- The index is wrong, and the record decides.
      enter_index(index_of(task), task.seq, task.at)
    elseif afford(task, CLAIM_PARTS) then
      worker.slots = worker.slots - 1
      if task.attempts > 0 then
        worker.retry_slots = worker.retry_slots - 1
      end
      start(task)
    end
  end
end

-- pick starts tasks for a worker's free slots, and returns the microseconds
-- until it should look again, given a free slot.
local function pick(worker)
  local band, rounds = 4, 0
  worker.next_us = now_us + SOON * 1000
  while band >= 0 do
    if worker.slots == 0 or bytes_left <= 0 or rounds == ROUNDS then
      return 0
    end
    flush()
    local routes = due_routes(worker, digits[band])
    for i, route in ipairs(routes) do
      take(worker, route, math.ceil(worker.slots / (#routes - i + 1)))
    end
    if routes[1] then
      rounds = rounds + 1
    else
      band = band - 1
    end
  end
  return worker.next_us - now_us
end
