-- Lanes, modes and dependencies are joined inside functions, so that a call which
-- meets none of them does not pay for defining them.

local features = on_demand(function()
  return {
    lanes = on_demand(function()
      --use lanes
    end),
    modes = on_demand(function()
      --use modes
    end),
    dependencies = on_demand(function()
      --use outbox
      --use dependencies
    end),
  }
end)

feature = function(name)
  return features()[name]()
end
