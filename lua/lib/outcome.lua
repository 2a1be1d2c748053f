-- How attempts ended, as their owner reports it.
--
-- count    how many outcomes follow, those of one claim together, each as:
--   token
--   verdict  complete, fail, retry, snooze or handback
--   cause    why it fails
--   delay    ms until it runs again
--   error    for its history, or ''
--   results  1 if each task has a result, else 0
--   n, seqs  the tasks that it is for: only one, if there is an error
--   then their results, if they have any
--use claim
--use memory

-- read_outcomes comes before the script's first write. If any has an error, it notes in
-- the list whether Redis is short_of_memory.
local function read_outcomes()
  local outcomes = {}
  for i = 1, argument() + 0 do
    local token, verdict, cause, delay, text, with_results, n = unpack(ARGV, arguments_read + 1, arguments_read + 7)
    local last = arguments_read + 7 + n
    local seqs = {unpack(ARGV, arguments_read + 8, last)}
    local results = with_results == '1' and {unpack(ARGV, last + 1, last + n)}
    outcomes[i] = {token = token, verdict = verdict, cause = cause, delay = delay, error = text, results = results, seqs = seqs}
    arguments_read = results and last + n or last
    if text ~= '' and outcomes.short_of_memory == nil then
      outcomes.short_of_memory = is_short_of_memory()
    end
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
