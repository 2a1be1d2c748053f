-- Claims one task now, whatever its due time.
--
-- (guard)
-- key
-- lease           in ms
-- executor        the worker's
-- handles, urls   1 if it has a handler for the type, and for tasks with a URL
--
-- Returns the answer, the time and the claimed task. The answer is ok and the
-- claim's token, or why not: missing, foreign, paused, taken, or the task's state.
--use claiming
--use pauses

local key, lease = argument(), argument() + 0
local executor, handles, urls = argument(), argument() == '1', argument() == '1'

local function try(task)
  if not task then
    return 'missing'
  end
  local settings = task.settings
  if not (settings.url and urls or not settings.url and handles and settings.executor == executor) then
    return 'foreign'
  elseif task.state ~= WAITING and task.state ~= HELD or expire(task) then
    return task.state
  elseif paused(settings.type, settings.executor) then
    return 'paused'
  elseif marked(task, BEHIND) or settings.lane and not feature('lanes').let_in(task) then
    return ENDED[task.state] and task.state or 'taken'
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

return {answer, now, describe(decided and claimed or reclaimed(match(answer, ' (%S+)') or ''), CLAIM_PARTS)}
