-- Claims one task now, whatever its due time.
--
-- (guard)
-- key
-- lease  in ms
--
-- Returns the answer, the time and the claimed task. The answer is ok and the
-- claim's token, or why not: missing, paused, or the task's state.
--use claims
--use pauses

local key, lease = argument(), argument() + 0

local function try(task)
  if not task then
    return 'missing'
  elseif task.state ~= WAITING then
    return task.state
  elseif paused(task.settings.type) then
    return 'paused'
  end
  start(task)
  return 'ok ' .. token
end

local answer, decided = once(function()
  ignore_maxmemory()
  local answer = try(fetch_key(key))
  save_claim(lease)
  commit()
  return answer
end)

return {answer, now, describe(decided and claimed or reclaimed(match(answer, ' (%S+)') or ''), CONTENT .. CHECKPOINT)}
