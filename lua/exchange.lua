-- A worker's one call: stores the outcomes that it has, claims for its free
-- slots, and tells it when to call again.
--
-- (the arguments of base/guard.lua)
-- (the arguments of claim/outcomes.lua)
-- slots, retry slots  how many tasks it takes, and how many of them may be retries
-- fast types          those that may take a batch share, each between two separators
-- lease               in ms
-- worker, presence    its ID, and what Workers shows of it, or '' to leave that as it is
-- executor, urls      its executor, and 1 if it takes tasks with a URL
-- digest              a name for the set of types that it handles
-- types...            that set, if Redis may not have it
--
-- Returns the answer, the time and the claimed tasks. The answer's words are: the
-- outcomes' states after a colon; the claim's token; the microseconds until a
-- task may be due and until a timer is; how many records were set aside; and 1 if
-- Redis has the set of types, else 0.
local batch = require 'base.batch'
local guard = require 'base.guard'
local digits = require('base.number').digits
local timers = require 'timer.timers'
local commit = require 'task.commit'
local claims = require 'claim.claims'
local outcomes = require 'claim.outcomes'
local pick = require 'claim.pick'
local describe = require 'read.describe'

local call = redis.call

local PRESENCE_MS, TYPES_SECONDS = 15000, '180'

local function read_worker(tx)
  local slots, retry_slots, fast_types, lease, id, presence, executor, urls, digest =
    unpack(tx.args, tx.args_read + 1, tx.args_read + 9)
  tx.args_read = tx.args_read + 9
  return {
    slots = slots + 0, retry_slots = retry_slots + 0, fast_types = fast_types, lease = lease + 0, id = id, presence = presence,
    executor = executor, urls = urls == '1', types_key = tx.prefix .. 'handles:' .. digest,
  }
end

local function store_presence(tx, worker)
  local workers = tx.prefix .. 'workers'
  call('SET', tx.prefix .. 'worker:' .. worker.id, digits[tx.now] .. ' ' .. worker.presence, 'PX', digits[PRESENCE_MS])
  call('ZREMRANGEBYSCORE', workers, '-inf', digits[tx.now - PRESENCE_MS])
  call('ZADD', workers, digits[tx.now], worker.id)
  call('PEXPIRE', workers, digits[PRESENCE_MS])
end

local function exchange(tx)
  local reported, worker = outcomes.read(tx), read_worker(tx)
  -- As the first write, this does what transaction.ignore_maxmemory would.
  local has_types = call('EXPIRE', worker.types_key, TYPES_SECONDS)
  if tx.args[tx.args_read + 1] then
    -- Keeping the types in Redis spares every call the cost of the idle ones.
    batch.call_all('SADD', worker.types_key, tx.args, tx.args_read + 1)
    has_types = call('EXPIRE', worker.types_key, TYPES_SECONDS)
  end
  if worker.presence ~= '' then
    store_presence(tx, worker)
  end

  local states = outcomes.store(tx, reported)
  local claim = claims.open(tx, worker.lease)
  local next_task = pick(tx, worker, claim)
  claims.save(tx, claim)
  commit.finish(tx)
  return ':' .. states .. ' ' .. claim.token .. ' ' .. digits[next_task] .. ' ' .. digits[timers.next_wait(tx)]
    .. ' ' .. digits[tx.damaged] .. ' ' .. digits[has_types]
end

return guard.script(exchange, function(tx, answer)
  return {answer, tx.now, describe.tasks(tx, claims.claimed(tx, answer, ' (%S+)'), claims.ATTACHMENTS)}
end)
