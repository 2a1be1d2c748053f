-- The names that differ once Upgrade has fenced the first release out of a partition.
-- See fence.lua. Each call looks for itself, since a failover can undo a fence.
--use start

local FENCED_SUFFIX = ':2'

-- The second and third flags say whether it has the fence's two stages.
local fenced = flags[2]
local name_suffix = fenced and FENCED_SUFFIX or ''

-- The field of the counters that counts registrations.
local SEQ_FIELD = flags[3] and 'seq' .. FENCED_SUFFIX or 'seq'

local function pauses_key()
  return PREFIX .. 'pauses' .. name_suffix
end

local function schedules_key()
  return PREFIX .. 'schedules' .. name_suffix
end
