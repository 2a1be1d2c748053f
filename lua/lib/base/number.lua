-- Conversions between whole numbers and text. Each costs Redis about as much as
-- a third of a command, and a call meets the same few numbers again and again.
local format, match = string.format, string.match

local number = {}

local MAX_CACHED = 200
local cached = 0

-- digits[n] is n as text. Lua's own conversion keeps only 14 digits.
number.digits = setmetatable({}, {__index = function(texts, n)
  local text = format('%d', n)
  -- miniredis would make room for every index below one of middling size.
  if n > 1e8 or n < 300 then
    if cached == MAX_CACHED then
      for old in pairs(texts) do
        texts[old] = nil
      end
      cached = 0
    end
    texts[n] = text
    cached = cached + 1
  end
  return text
end})

-- whole[text] is the number that text spells, or false unless that is whole and safe as a score. text may be nil or false.
number.whole = setmetatable({['0'] = 0, ['1'] = 1}, {__index = function(_, text)
  return text and #text < 17 and match(text, '^%-?%d+$') and text + 0 or false
end})

return number
