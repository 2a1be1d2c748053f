-- Lanes, as far as reading them goes. A lane is named by a digest.
--
--   lane:<name>      a hash: each holder's seq, the fields below, and canceling, for lanes.lua
--   line:<name>      the tasks that wait for their turn, by line_score
--   arrivals:<name>  tasks whose policy acts when they come due, by when that is
--   starts:<name>    the latest starts, for as long as a rate needs them
--
-- Only the first task of the line can be on a route, and only while its policy
-- lets it start. The others are Held. So a claim never looks at a task that it
-- must pass over, however many wait and however many lanes there are.
--use task

local QUEUE, CANCEL, IGNORE = 'q', 'c', 'i'

-- lane_named[name] is a lane. running and resting count its holders: those that
-- run, and those that keep it while they wait to retry. front is the task that
-- is on a route, newest the CancelRunning task that waits, and parked the holder
-- that rests. arriving says whether there are arrivals.
local lane_named = memo(function(name)
  local key = PREFIX .. 'lane:' .. name
  local fields = call('HMGET', key, 'running', 'resting', 'front', 'newest', 'arriving', 'parked')
  return {
    name = name, key = key, line = PREFIX .. 'line:' .. name, arrivals = PREFIX .. 'arrivals:' .. name,
    running = whole(fields[1]) or 0, resting = whole(fields[2]) or 0,
    front = fields[3] or '', newest = fields[4] or '', arriving = fields[5] == '1', parked = fields[6] or '',
  }
end)

-- holders_among returns the seqs among every nth of a lane's fields.
local function holders_among(fields, n)
  local seqs = {}
  for i = 1, #fields, n do
    if find(fields[i], '^%d') then
      seqs[#seqs + 1] = fields[i]
    end
  end
  return seqs
end

-- some_holders returns the seqs of a lane's holders, the oldest first. Of more than
-- five it may return only some.
local function some_holders(lane)
  -- Up to seven of the hash's fields are no seqs.
  local seqs = holders_among(call('HRANDFIELD', lane.key, '12') or {}, 1)
  table.sort(seqs)
  return seqs
end

-- line_score is a task's place in its line. One that has canceled the holders goes next.
local function line_score(task)
  return task.settings.rule.kind == CANCEL and 0 or task.due
end

local function starts_key(lane)
  return PREFIX .. 'starts:' .. lane.name
end

-- rate_allows returns when a rule's rate next allows a start in a lane.
local function rate_allows(lane, rule)
  local oldest = rule.starts > 0 and match(call('LINDEX', starts_key(lane), digits[rule.starts - 1]) or '', '^%d+')
  return oldest and math.min(whole(oldest) or 0, now) + rule.per + 1 or 0
end

-- turn_of returns from when a task's policy lets it start in its lane as that is
-- now, or nil if it must wait for a holder.
local function turn_of(lane, task)
  local rule = task.settings.rule
  if marked(task, HOLDER) then
    -- Other policies may have let tasks in while it rested.
    if lane.running > 0 then
      return nil
    end
  else
    local waits_for_resting = rule.kind == QUEUE or rule.kind == CANCEL
    if rule.limit > 0 and lane.running + (waits_for_resting and lane.resting or 0) >= rule.limit then
      return nil
    end
  end
  return rate_allows(lane, rule)
end
