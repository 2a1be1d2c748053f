-- The format of a record, which is the part of a stored task that changes. No other
-- module reads or writes its text. internal/store/record.go reads the same format.
--
--   state|attempts|due|at|started|since|generation|cause|flags|token|more\nsettings
--
--   at    the task's score in its index, stored as an offset from due
--   more  fields that a later version has added, carried along untouched
--
-- Tasks that were registered together mostly differ only in their times and their digests.
-- The rest of a record is its shape, which is parsed once for all of them.
local const = require 'constants'
local digits = require('base.number').digits
local settings = require 'task.settings'

local find, format, match, sub = string.find, string.format, string.match, string.sub
local DIGESTS = settings.DIGESTS

local record = {}

-- ENDED[state] is true for the states of a task that is over.
record.ENDED = {[const.COMPLETE] = true, [const.FAILED] = true, [const.CANCELED] = true, [const.IGNORED] = true}

-- Anything longer is damage.
local MAX_LENGTH, MAX_DIGITS = 8191, 15

-- BLANK is the shape of a task that has no record yet.
record.BLANK = {attempts = 0, started = 0, since = 0, generation = 0, cause = '', flags = '', token = '', more = ''}
record.BLANK.__index = record.BLANK

-- split cuts a record into the text of its shape, due time, offset and digests. It returns nil if the record is damaged.
function record.split(text)
  local _, last, head, due, offset = find(text, '^(.|%d+)|(%d+)|(%-?%d+)')
  if not last or #text > MAX_LENGTH or #due > MAX_DIGITS or #offset > MAX_DIGITS + 1 then
    return nil
  end
  local digests_at = find(text, DIGESTS, last, true)
  if digests_at then
    return head .. sub(text, last + 1, digests_at - 1), due, offset, sub(text, digests_at)
  end
  return head .. sub(text, last + 1), due, offset, ''
end

-- stem_of returns the beginning that a record shares with those that differ only in their digests, or false if it has none.
function record.stem_of(text, digests)
  return digests ~= '' and sub(text, 1, #text - #digests + #DIGESTS)
end

-- digests_after is a cheaper split for a record that begins with a stem. It returns false for any other.
function record.digests_after(text, stem)
  return find(text, stem, 1, true) == 1 and #text <= MAX_LENGTH and sub(text, #stem - #DIGESTS + 1)
end

-- parse_shape returns a shape, or false if it is damaged. Tasks have it as their metatable, so it never changes.
function record.parse_shape(text)
  local state, attempts, started, since, generation, cause, flags, token, more, shared = match(text,
    '^([WHBRCFXI])|(%d+)|(%d+)|(%d+)|(%d+)|(%l*)|([^|\n]*)|([^|\n]*)|([^\n]*)\n(.*)$')
  shared = state and settings.by_text[shared]
  if not shared or math.max(#attempts, #started, #since, #generation) > MAX_DIGITS then
    return false
  end
  local shape = {
    state = state, attempts = attempts + 0, started = started + 0, since = since + 0, generation = generation + 0,
    cause = cause, flags = flags, token = token, more = more, settings = shared, __index = false,
  }
  shape.__index = shape
  return shape
end

-- around_times returns the text of a task's record before its times, and from there to its digests.
local function around_times(task)
  return task.state .. '|' .. digits[task.attempts] .. '|',
    '|' .. digits[task.started] .. '|' .. digits[task.since] .. '|' .. digits[task.generation] .. '|' .. task.cause
    .. '|' .. task.flags .. '|' .. task.token .. '|' .. task.more .. '\n' .. task.settings.text
end

-- encode returns the record of a task, or of a run without variants.
function record.encode(task)
  local head, tail = around_times(task)
  local due = task.due
  return head .. digits[due] .. '|' .. digits[task.at - due] .. tail .. task.digests
end

-- encode_variants returns a list with each record of a run, after the number of its tasks that have it.
function record.encode_variants(run)
  local head, tail = around_times(run)
  local variants, at, records = run.variants, run.at, {}
  local n, due, times = 0, nil, nil
  for v = 1, #variants, 3 do
    if variants[v + 1] ~= due then
      due = variants[v + 1]
      times = format('|%d', at - due)
    end
    records[n + 1] = (variants[v + 3] or #run.seqs + 1) - variants[v]
    records[n + 2] = head .. due .. times .. tail .. variants[v + 2]
    n = n + 2
  end
  return records
end

-- state_in returns the state in a record's text.
function record.state_in(text)
  return sub(text, 1, 1)
end

return record
