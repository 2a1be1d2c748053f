-- What every script starts from: its partition, the clock and the format's fixed numbers.
--
-- KEYS[1]  the partition's key prefix, which never exists as a key
-- KEYS[2]  the partition's counters
-- stamp    the last argument, which names the namespace that the caller has open. It follows
--          a ! if the caller has just read it from the namespace's record.
--
-- Declaring a key that never exists makes a Cluster answer TRYAGAIN for as long
-- as the slot migrates, so no script sees half a partition.

local call, concat = redis.call, table.concat
local find, match, sub = string.find, string.match, string.sub

local PREFIX = KEYS[1]
-- Names hold no control characters, so joining them with one is unambiguous.
local SEP = '\31'

-- How many first characters of a seq name its page, and of a key its bucket.
local PAGE, BUCKET = 11, 4
local FIRST_SEQ = 10000000000000
-- A larger value has a key of its own.
local SMALL = 2048
-- What one priority spans in the scores of heads: see index.lua.
local BAND = 1e15
-- Workers look at least once a second, so only times within this many ms are announced.
local SOON = 1100

-- A partition without the caller's stamp may belong to a namespace that Redis has lost, and
-- then no worker might ever look at it. internal/store/stamp.go handles these errors.
local stamp = table.remove(ARGV)
-- The other two fields are for format.lua, which is thus spared a command.
local flags = redis.pcall('HMGET', KEYS[2], 'stamp', 'fenced', 'seq:2')
if flags[1] ~= stamp and sub(stamp, 1, 1) ~= '!' then
  return redis.error_reply(flags[1] and 'STAMP differs' or 'STAMP missing')
end

local clock = call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = (now_us - now_us % 1000) / 1000
local now_moment = (now_us - now_us % 10) / 10

local arguments_read = 0

-- The addresses whose messages the caller is to relay, between commas.
local to_relay = ','

-- after returns the time that is delay ms from now, never rounded down.
local function after(delay)
  return delay > 0 and now + delay + 1 or now
end

-- head_moment returns the moment from which a route whose first task is due then wants a worker.
local function head_moment(due)
  local moment = due * 100
  return moment < now_moment and now_moment or moment < BAND and moment or BAND - 1
end

-- A message is only a hint, so a user without the right to publish goes on without.
local function publish(channel, kind, detail)
  local namespace, partition = match(PREFIX, '^(.*){(%d+)')
  redis.pcall('PUBLISH', namespace .. channel, partition .. SEP .. kind .. SEP .. detail)
end
