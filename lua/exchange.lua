-- A worker's one call: stores the outcomes that it has, claims for its free
-- slots, and tells it when to look again.
--
-- (guard)
-- (outcomes)
-- slots, retry slots  how many tasks it takes, and how many of them may be retries
-- lease               in ms
-- worker, presence    its ID, and what Workers shows of it, or '' to leave that as it is
-- executor, urls      its executor, and 1 if it takes tasks with a URL
-- handles             a name for the set of types that it handles
-- types...            that set, if Redis may not have it
--
-- Returns the answer, the time and the claimed tasks. The answer's words are: the
-- outcomes' states after a colon; the claim's token; the microseconds until a
-- task may be due and until a timer is; how many records were set aside; and 1 if
-- Redis has the set of types, else 0.
--use outcomes
--use pick

local outcomes = read_outcomes()
local slots, retry_slots, lease = argument() + 0, argument() + 0, argument() + 0
local worker_id, presence = argument(), argument()
local executor, urls = argument(), argument() == '1'
local handles = PREFIX .. 'handles:' .. argument()

local function show_presence()
  local roster, span = PREFIX .. 'workers', 15000
  call('SET', PREFIX .. 'worker:' .. worker_id, digits[now] .. ' ' .. presence, 'PX', digits[span])
  call('ZREMRANGEBYSCORE', roster, '-inf', digits[now - span])
  call('ZADD', roster, digits[now], worker_id)
  call('PEXPIRE', roster, digits[span])
end

-- Keeping the types in Redis spares every call the cost of the idle ones.
local function keep_types()
  local types = {}
  for type_name in argument do
    types[#types + 1] = type_name
  end
  call_all('SADD', handles, types)
  return call('EXPIRE', handles, '180')
end

local answer, decided = once(function()
  ignore_maxmemory()
  if presence ~= '' then
    show_presence()
  end
  local states, has_types = store_outcomes(outcomes, load_runs), keep_types()
  local next_task = pick({
    slots = slots,
    retry_slots = retry_slots,
    executor = executor,
    urls = urls,
    handles = handles,
  })
  save_claim(lease)
  commit()
  return concat({':' .. states, token, digits[next_task], digits[next_timer()], digits[damaged], digits[has_types]}, ' ')
end)

return {answer, now, describe(decided and claimed or reclaimed(match(answer, ' (%S+)')), CLAIM_PARTS)}
