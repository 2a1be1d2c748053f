-- Posting messages to partitions, this one too, and starting jobs. Both wait in
-- the transaction until its next flush, which passes them to carry.lua.
--
-- A message or a job is a letter for its kind, and then its fields.
-- An address is a partition's number. In a fenced partition, the messages that the first release
-- must not relay have FENCED_SUFFIX after that, and so have their own mailbox, index and timer.
local mailbox = {}

function mailbox.post(tx, address, message)
  local posted = tx.posted or {}
  local list = posted[address] or {}
  list[#list + 1] = message
  posted[address] = list
  tx.posted, tx.pending_flush = posted, true
end

-- post_met tells the dependant that an edge names that a need is met.
function mailbox.post_met(tx, edge, need)
  local _, last, partition = string.find(edge, '^0*(%d+) ')
  if partition then
    mailbox.post(tx, partition, 'm' .. string.sub(edge, last + 1) .. '\n' .. need)
  end
end

function mailbox.start_job(tx, job)
  local started = tx.started_jobs or {}
  started[#started + 1] = job
  tx.started_jobs, tx.pending_flush = started, true
end

return mailbox
