-- How attempts ended, as their owner reports it.
--
-- count    how many outcomes follow, those of one claim together, each as:
--   token
--   verdict  complete, fail, retry, snooze or handback
--   cause    why it fails
--   delay    ms until it runs again
--   error    for its history, or ''
--   result   or ''
--   n, seqs  the tasks that it is for: only one, if there is an error or a result
--use claim

local function read_outcomes()
  local outcomes = {}
  for i = 1, argument() + 0 do
    local token, verdict, cause, delay, text, result, n = unpack(ARGV, arguments_read + 1, arguments_read + 7)
    local seqs = {unpack(ARGV, arguments_read + 8, arguments_read + 7 + n)}
    outcomes[i] = {token = token, verdict = verdict, cause = cause, delay = delay, error = text, result = result, seqs = seqs}
    arguments_read = arguments_read + 7 + n
  end
  return outcomes
end

-- leave_claims takes the tasks of some outcomes out of their claims.
local function leave_claims(outcomes, first, last)
  local listed = ''
  for i = first, last do
    listed = listed .. concat(outcomes[i].seqs, ' ') .. ' '
    if i == last or outcomes[i + 1].token ~= outcomes[i].token then
      shrink_claim(outcomes[i].token, listed)
      listed = ''
    end
  end
end
