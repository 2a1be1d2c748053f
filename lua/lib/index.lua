-- Every task is in exactly one index of its type, which its record decides. An
-- index is a sorted set of seqs, scored by the record's at.
--
--   W<band><retry><pool>  a route: waiting tasks of one priority (band 0 is the
--                         highest), first attempts or retries, for one pool of
--                         workers: e or, for tasks with a URL, u, and the executor
--   H                     tasks that are held back
--   B                     tasks that are blocked by their dependencies
--   R                     running tasks, which are only counted here: claims list them
--   <end><trim>           ended tasks, by how they ended and how they are trimmed
--
-- directory:<type> is a hash that names the type's indexes, and counts its running tasks.
--use record

local TYPES = PREFIX .. 'types'

local function directory_key(task_type)
  return PREFIX .. 'directory:' .. task_type
end

-- indexes[type][name] is an index.
local indexes = memo(function(task_type)
  return memo(function(name)
    local id = name .. SEP .. task_type
    return {
      type = task_type, name = name, id = id, state = sub(name, 1, 1),
      key = name ~= RUNNING and PREFIX .. 'index:' .. id,
    }
  end)
end)

local function index_of(task)
  local name, settings = task.state, task.settings
  if name == WAITING then
    name = task.attempts == 0 and settings.route or settings.retry_route
  elseif ENDED[name] then
    name = name .. (marked(task, PINNED) and 't' or settings.trim)
  end
  return indexes[settings.type][name]
end

local function indexes_of_type(task_type)
  local found = {}
  for i, name in ipairs(call('HKEYS', directory_key(task_type))) do
    found[i] = indexes[task_type][name]
  end
  return found
end

-- The routes that have tasks are listed in a sorted set for each executor, and one
-- for URLs: by priority, and then by the moment, of 10 microseconds, from which each
-- wants a worker. A route that has just been served is scored now, behind the
-- others, and so types take turns.
local function heads_key(pool)
  return PREFIX .. 'heads:' .. pool
end

local function heads_of(route)
  return heads_key(sub(route.name, 4, 4) == 'u' and 'u' or sub(route.name, 4))
end

local function head_score(route, at)
  return sub(route.name, 2, 2) * BAND + head_moment(at)
end
