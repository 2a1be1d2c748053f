-- Registers the groups in the arguments that are left: the short way as far as their tasks
-- are plain, and from there on the long way. It ends the script with what conclude returns,
-- which the script defines and which gets the result of register.
--use plain_register

local outcomes, group, taken = '', arguments_read + 1, 0
while ARGV[group] do
  local some = register_plainly(group)
  outcomes = outcomes .. some
  if #some < ARGV[group + COUNT] + 0 then
    taken = #some
    break
  end
  group = group + FIRST_KEY + 2 * #some
end
if not ARGV[group] then
  return conclude(outcomes)
end

--use registering

local values, n = {}, 0
while ARGV[group] do
  local following = group + FIRST_KEY + 2 * ARGV[group + COUNT]
  for at = group + FIRST_KEY + 2 * taken, following - 2, 2 do
    values[n + 1], values[n + 2], values[n + 3], values[n + 4], values[n + 5] =
      ARGV[at], ARGV[group], ARGV[group + TIMING], ARGV[group + TERMS], ARGV[at + 1]
    n = n + STRIDE
  end
  group, taken = following, 0
end
outcomes = outcomes .. register(values)
commit()
return conclude(outcomes)
