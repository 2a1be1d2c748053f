-- How long ended tasks are kept, in ms.

local FOREVER, DISCARD = -1, 0
local KEEP, KEEP_FAILED = 7 * 24 * 3600 * 1000, 30 * 24 * 3600 * 1000
-- Of a type's ended tasks with generated IDs, only the newest are kept, but none
-- goes in its first minute. A task that another depends on is exempt from this cap.
local KEEP_NEWEST, KEEP_AT_LEAST = 10000, 60 * 1000
