-- Dependencies, as far as reading them goes. A need is a digit for its class and
-- the key of its target.
--
--   needs:<seq>    in a Blocked task's partition: its unmet needs, scored by their
--                  targets' partitions, and '' while more are still to be asked for,
--                  scored ASKING, or PUT_OFF if a bulk rerun left the asking to its batch
--   edges:<need>   in the target's partition: who waits, as "partition seq token"
--   job:<need>     the edges of a met need, while a bulk operation puts off their release
--
-- A Blocked task's token is new each time that it is blocked, so an edge names one
-- wait of one registration. A target that has edges is marked AWAITED, and if it
-- is absent, the ID index has ABSENT for it. Other tasks pay nothing.
--use task

-- The classes of need, by what meets them.
local ANY_CLASS, ANY_OUTCOME, IF_EXISTS = '0123', '13', '23'

local ASKING, PUT_OFF = '-1', '-2'

local DEPENDENCY_LINE = '^(%d%d?%d?%d?) ([+-])([0-3]%x%x%x%x.+)$'

local function needs_key(seq)
  return PREFIX .. 'needs:' .. seq
end

local function edges_key(need)
  return PREFIX .. 'edges:' .. need
end

-- classes_met returns the classes of need that a task meets as it is.
local function classes_met(task)
  return task.state == COMPLETE and ANY_CLASS or ENDED[task.state] and ANY_OUTCOME or ''
end

local function has_edges(key)
  return call('EXISTS', edges_key('0' .. key), edges_key('1' .. key), edges_key('2' .. key), edges_key('3' .. key)) > 0
end
