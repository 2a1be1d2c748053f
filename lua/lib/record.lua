-- A record is what scripts know of a task. internal/store/record.go reads the
-- same format, and the plain_ libraries write it too.
--
--   state|attempts|due|at|started|since|generation|cause|marks|token|more\nsettings
--
-- at        the task's score in its index, stored as an offset from due
-- more      fields that a later version added, carried along untouched
-- settings  the type, then SEP, a letter and a value for each that is not default
--use base
--use keeping

-- A task that waits is on a route, or Held back by its lane or its predecessor.
local WAITING, HELD, RUNNING, COMPLETE, FAILED, CANCELED, IGNORED = 'W', 'H', 'R', 'C', 'F', 'X', 'I'
local BLOCKED = 'B'
local ENDED = {C = true, F = true, X = true, I = true}

-- whole reads a number that is safe as a score, or returns nil.
local function whole(text)
  return text and #text < 17 and match(text, '^%-?%d+$') and text + 0 or nil
end

-- rules[text] is an execution policy: its kind, how many may run, and how many
-- may start per how many ms. 0 is any number.
local rules = memo(function(text)
  local kind, limit, starts, per = match(text, '^(%l)(%d+),(%d+),(%d+)$')
  limit, starts, per = whole(limit), whole(starts), whole(per)
  return limit and starts and per and {kind = kind, limit = limit, starts = starts, per = per} or false
end)

-- common_settings[text] is the settings that text stands for, or false.
local common_settings = memo(function(text)
  local task_type, options = match(text, '^([^%c]+)([^\n]*)$')
  local given = {}
  for letter, value in string.gmatch(options or '', '\31(%a)([^\31]*)') do
    given[letter] = value
  end
  local priority, rule = not given.p and 0 or whole(given.p), given.y and rules[given.y]
  local retention, failed_retention = whole(given.r), whole(given.f)
  if not task_type or not priority or priority < -2 or priority > 2 or rule == false
    or (given.r and not retention) or (given.f and not failed_retention) then
    return false
  end
  local band, pool = WAITING .. digits[2 - priority], (given.u and 'u' or 'e') .. (given.e or '')
  local settings = {
    text = text,
    type = task_type,
    options = options,
    executor = given.e or '',
    url = given.u,
    retention = retention,
    failed_retention = failed_retention,
    -- How an ended task is trimmed: by its own timer, by age and count, or by age.
    trim = retention and 't' or given.g and 'g' or 'a',
    route = band .. '0' .. pool,
    retry_route = band .. '1' .. pool,
    plain = true,
    ignore_after = whole(given.i),
    rule = rule,
    within = whole(given.w),
  }
  settings.__index = settings
  return settings
end)

-- settings_of[text] adds the last setting, k: "lane,mode", of which each may be
-- empty. It differs from key to key, so the rest is read once for all of them.
local settings_of = memo(function(text)
  local at = find(text, '\31k', 1, true)
  local common = common_settings[at and sub(text, 1, at - 1) or text]
  if not at or not common then
    return common
  end
  local lane, mode, mode_key = match(text, '^([%w_-]*),([mcu]?)([%w_-]*)$', at + 2)
  return lane ~= nil and (lane == '' or common.rule ~= nil) and setmetatable({
    text = text, options = sub(text, #common.type + 1), plain = false,
    lane = lane ~= '' and lane, mode = mode ~= '' and mode, mode_key = mode ~= '' and mode_key,
  }, common)
end)

-- decoded[text] is the record that text stands for, or false. Tasks with equal
-- records share one table as their metatable, so it is never changed.
local decoded = memo(function(text)
  local state, attempts, due, at, started, since, generation, cause, marks, token, more, settings = match(text,
    '^([WHBRCFXI])|(%d+)|(%d+)|(%-?%d+)|(%d+)|(%d+)|(%d+)|(%l*)|([^|\n]*)|([^|\n]*)|([^\n]*)\n(.*)$')
  settings = state and #text < 8192 and settings_of[settings]
  if not settings or math.max(#attempts, #due, #at - 1, #started, #since, #generation) > 15 then
    return false
  end
  local record = {
    state = state, attempts = attempts + 0, due = due + 0, at = due + at, started = started + 0,
    since = since + 0, generation = generation + 0, cause = cause, marks = marks, token = token,
    more = more, settings = settings, __index = false,
  }
  record.__index = record
  return record
end)

local function encode(task)
  local due = task.due
  return task.state .. '|' .. digits[task.attempts] .. '|' .. digits[due] .. '|' .. digits[task.at - due] .. '|'
    .. digits[task.started] .. '|' .. digits[task.since] .. '|' .. digits[task.generation] .. '|'
    .. task.cause .. '|' .. task.marks .. '|' .. task.token .. '|' .. task.more .. '\n' .. task.settings.text
end

-- A mark is one character. Letters say which parts a task has.
local WATCHED, HOLDER, BEHIND, SUPERSEDED, AWAITED, PINNED = '?', '=', '<', '>', '+', '#'
-- With PINNED, this says that the pin is the one which keeps a task for its FailedRetention.
local RETAINED = '!'

local function marked(task, mark)
  return task.marks ~= '' and find(task.marks, mark, 1, true) ~= nil
end

local function set_mark(task, mark, wanted)
  local at = find(task.marks, mark, 1, true)
  if wanted and not at then
    task.marks = task.marks .. mark
  elseif at and not wanted then
    task.marks = sub(task.marks, 1, at - 1) .. sub(task.marks, at + 1)
  end
end
