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
--   workers:classes   the classes that have workers, by when they were renewed
--   handles:<digest>  a set of types. Keeping it in Redis spares every call the cost of the idle ones
local const = require 'constants'
local batch = require 'base.batch'
local memo = require 'base.memo'
local digits = require('base.number').digits

local call, find = redis.call, string.find

local classes = {}

-- by_name[prefix][name] is a class.
local by_name = memo.lasting(function(prefix)
  return memo.new(function(name)
    local traits, digest, executor = string.match(name, '^(%l*) ([^ ]*) (.*)$')
    traits = traits or ''
    return {
      name = name, executor = executor,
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
  end
  return queue.executor == class.executor and call('SISMEMBER', class.types_key, queue.type) == 1
end

-- all returns the classes that have workers. Each call begins with another, so that they share the work.
function classes.all(tx)
  local names, all = call('ZRANGE', tx.partition.classes, '0', '-1'), {}
  for i = 1, #names do
    all[i] = by_name[tx.prefix][names[(tx.moment + i) % #names + 1]]
  end
  return all
end

-- drop_stale removes the members of a sorted set that have not been renewed in time.
function classes.drop_stale(tx, key)
  call('ZREMRANGEBYSCORE', key, '-inf', digits[tx.now - const.CLASS_TTL])
end

-- renew_member adds a member to a sorted set that is scored by when its members were renewed.
function classes.renew_member(tx, key, member)
  call('ZADD', key, digits[tx.now], member)
  call('PEXPIRE', key, digits[const.CLASS_TTL])
end

-- renew_types stores a class's types, which are the rest of the script's arguments.
function classes.renew_types(tx, class)
  batch.call_all('SADD', class.types_key, tx.args, tx.args_read + 1)
  call('PEXPIRE', class.types_key, digits[const.CLASS_TTL])
end

return classes
