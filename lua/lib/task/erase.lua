-- erase(tx, tasks) deletes all that is stored of some tasks or runs, except for their places in indexes.
local const = require 'constants'
local batch = require 'base.batch'
local attachments = require 'task.attachments'
local body = require 'task.body'
local load = require 'task.load'

local call = redis.call

return function(tx, tasks)
  local seqs, keys, position = load.seqs_of(tasks), {}, 0
  local texts = body.read_all(tx, seqs)
  for _, task in ipairs(tasks) do
    for i = position + 1, position + #task.seqs do
      keys[#keys + 1] = task.key or body.skim_key(texts[i])
    end
    position = position + #task.seqs
    attachments.drop(tx, task, attachments.ALL)
  end
  batch.delete_fields(tx.partition.ids, const.BUCKET_WIDTH, keys)

  local first = 1
  while seqs[first] do
    local page, last = batch.neighbours(seqs, first, const.PAGE_WIDTH, 1)
    call('HDEL', tx.partition.records .. page, unpack(seqs, first, last))
    call('HDEL', tx.partition.bodies .. page, unpack(seqs, first, last))
    first = last + 1
  end
  for _, task in ipairs(tasks) do
    if task.still_awaited then
      call('HSET', body.bucket_of(tx, task.key), task.key, body.ABSENT)
    end
  end
end
