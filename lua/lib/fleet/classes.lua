-- A class is the workers that take the same tasks. internal/store/class.go makes its name:
--
--   <traits> <digest> <executor>
--
--   traits  letters: u if it takes tasks with a URL, p if the namespace has several
--           partitions, and s if PUBLISH counts its subscribers, as it does without a Cluster
--   digest  names the set of types that it handles
--
-- These keys expire unless a worker renews them:
--
--   workers:classes             a roster of the classes that have workers
--   workers:classes:<executor>  the same for one executor, since a fleet may have one for each host
--   handles:<digest>            a set of types. Keeping it in Redis spares every call the cost of the idle ones
local const = require 'constants'
local batch = require 'base.batch'
local memo = require 'base.memo'
local digits = require('base.number').digits
local rosters = require 'fleet.rosters'

local call, find = redis.call, string.find

local classes = {}

-- by_name[prefix][name] is a class.
local by_name = memo.lasting(function(prefix)
  return memo.new(function(name)
    local traits, digest, executor = string.match(name, '^(%l*) ([^ ]*) (.*)$')
    traits = traits or ''
    return {
      name = name, executor = executor,
      -- Some of its types. Those never change, since its digest is theirs.
      known_types = {},
      urls = find(traits, 'u'), partitioned = find(traits, 'p'), counted = find(traits, 's'),
      types_key = prefix .. 'handles:' .. (digest or ''), idle_key = prefix .. 'workers:idle:' .. name,
      alarm_key = prefix .. 'worker:alarm:' .. name,
    }
  end)
end)

function classes.named(tx, name)
  return by_name[tx.prefix][name]
end

-- takes reports whether a class takes the tasks of a ready queue.
function classes.takes(class, queue)
  if queue.urls then
    return class.urls
  elseif queue.executor ~= class.executor then
    return false
  elseif not class.known_types[queue.type] and call('SISMEMBER', class.types_key, queue.type) == 1 then
    class.known_types[queue.type] = true
  end
  return class.known_types[queue.type]
end

local function roster_key(tx, executor)
  return tx.prefix .. (executor and 'workers:classes:' .. executor or 'workers:classes')
end

-- of_executor returns the classes of an executor, or with nil all. Each call begins with another, so that they share the work.
function classes.of_executor(tx, executor)
  local names, found = rosters.members(roster_key(tx, executor)), {}
  for i = 1, #names do
    found[i] = by_name[tx.prefix][names[(tx.moment + i) % #names + 1]]
  end
  return found
end

-- renew says that a class has a worker.
function classes.renew(tx, class)
  for _, key in ipairs({roster_key(tx, nil), roster_key(tx, class.executor)}) do
    rosters.add(key, class.name, tx.now)
    rosters.drop_stale(tx, key)
  end
  rosters.drop_stale(tx, class.idle_key)
end

-- renew_types stores a class's types, which are the rest of the script's arguments.
function classes.renew_types(tx, class)
  batch.call_all('SADD', class.types_key, tx.args, tx.args_read + 1)
  call('PEXPIRE', class.types_key, digits[const.CLASS_TTL])
end

return classes
