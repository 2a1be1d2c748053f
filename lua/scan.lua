-- One step of a scan over the keys of the partition. It is a script so that on a
-- Cluster it reaches the partition's own node.
--
-- cursor
-- pattern
-- count    about how many keys to look at
--
-- Returns what SCAN does.
return require('base.transaction').script(function(tx)
  return redis.call('SCAN', tx.args[1], 'MATCH', tx.args[2], 'COUNT', tx.args[3])
end)
