-- Applies messages from a partition's mailbox, in order and once.
--
-- (the arguments of base/guard.lua)
-- source       that partition, with the suffix of the messages' address, or '' for messages of the caller's own
-- messages...  as the mailbox has them
local guard = require 'base.guard'
local number = require 'base.number'
local transaction = require 'base.transaction'
local commit = require 'task.commit'
local settings = require 'task.settings'
local carry = require 'mailbox.carry'

local call, find, match, sub = redis.call, string.find, string.match, string.sub
local whole = number.whole

-- Only this script registers, so the scripts that post a registration leave it in the mailbox.
local HANDLERS = setmetatable({}, {__index = require 'dependency.messages'})

-- read_fields returns up to count fields of a message. Each follows its length, since any may hold a line break.
local function read_fields(message, count)
  local fields, at = {}, 1
  for i = 1, count do
    local _, last, length = find(message, '^(%d+):', at)
    if not (length and whole[length]) then
      break
    end
    fields[i] = sub(message, last + 1, last + length)
    at = last + length + 1
  end
  return unpack(fields)
end

-- r registers a task: its key, and the settings, timing, extras and content of register/groups.lua.
function HANDLERS.r(tx, messages)
  local groups = {}
  for _, message in ipairs(messages) do
    local key, its_settings, timing, extras, content = read_fields(message, 5)
    if content and settings.parse(its_settings, {}) then
      for _, value in ipairs({its_settings, timing, extras, '1', key, content}) do
        groups[#groups + 1] = value
      end
    end
  end
  require('register.groups').register(tx, groups, 1)
end

return guard.script(function(tx)
  local source = transaction.argument(tx)
  transaction.ignore_maxmemory(tx)
  local field, messages = 'from:' .. source, {}
  local applied = source ~= '' and whole[call('HGET', tx.counters, field) or '0'] or 0
  for text in transaction.argument, tx do
    local its_number = whole[match(text, '^%d*')] or 0
    if its_number > applied and HANDLERS[match(text, '^%d+ (.)') or ''] then
      messages[#messages + 1] = sub(text, find(text, ' ') + 1)
      applied = its_number
    end
  end
  carry.apply(tx, HANDLERS, messages, #messages)
  if source ~= '' then
    call('HSET', tx.counters, field, number.digits[applied])
  end
  commit.finish(tx)
  return 'ok'
end)
