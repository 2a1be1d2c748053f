-- Applies messages from a partition's outbox, in order and once.
--
-- (guard)
-- source       that partition, with the suffix of the messages' address, or '' for messages of the caller's own
-- messages...  as the outbox has them
--use once
--use registering

local source, box = argument(), feature('dependencies').box

-- A registration's fields are each given by their length, since any may hold a line break.
function box.handlers.r(messages)
  local values = {}
  for _, message in ipairs(messages) do
    local fields, at = {}, 1
    for i = 1, STRIDE do
      local _, last, length = find(message, '^(%d+):', at)
      if not whole(length) then
        break
      end
      fields[i] = sub(message, last + 1, last + length)
      at = last + length + 1
    end
    if fields[STRIDE] and settings_of[fields[2]] then
      append(values, fields)
    end
  end
  register(values)
end

return (once(function()
  ignore_maxmemory()
  local field = 'from:' .. source
  local applied, messages = source ~= '' and whole(call('HGET', KEYS[2], field)) or 0, {}
  for text in argument do
    local number = whole(match(text, '^%d+')) or 0
    if number > applied and box.handlers[match(text, '^%d+ (.)')] then
      messages[#messages + 1] = sub(text, find(text, ' ') + 1)
      applied = number
    end
  end
  box.apply(messages, #messages)
  if source ~= '' then
    call('HSET', KEYS[2], field, digits[applied])
  end
  commit()
  return 'ok'
end))
