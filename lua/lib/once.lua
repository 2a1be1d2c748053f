-- The usual way to use the guard.
--use guard
--use base

-- once runs decide and returns its answer, or returns the first answer to a call
-- that has been here before. The second result says whether decide ran.
local function once(decide)
  return first_answer or remember(decide()), not first_answer
end
