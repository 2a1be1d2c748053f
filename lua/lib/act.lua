-- What an operator does to tasks.
--
-- count    how many targets follow, each as:
--   target   a task's key; or its seq, with
--   record   its record as the caller saw it when it matched a filter, or ''
--
-- The answer has a word for each target: missing, changed (since the caller saw
-- it), or what the action returned: ok, or why not, which is often the state.
--use once
--use fetch

-- if_absent, if given, answers for a key that names no task.
local function act(action, if_absent)
  local targets = {}
  for i = 1, argument() + 0 do
    targets[i] = {name = argument(), record = argument()}
  end
  return (once(function()
    ignore_maxmemory()
    local seqs, words = {}, {}
    for _, target in ipairs(targets) do
      if target.record ~= '' then
        seqs[#seqs + 1] = target.name
      end
    end
    local tasks = fetch(seqs)
    for i, target in ipairs(targets) do
      local task = target.record == '' and fetch_key(target.name) or tasks[i]
      if not task then
        words[i] = if_absent and if_absent(target.name) or 'missing'
      elseif target.record ~= '' and target.record ~= task.record then
        words[i] = 'changed'
      else
        words[i] = action(task, i)
      end
    end
    commit()
    return concat(words, ' ')
  end))
end
