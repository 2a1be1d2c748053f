-- One step of a scan over the keys of the partition. It is a script so that on a
-- Cluster it reaches the partition's own node.
--
-- cursor
-- pattern
--
-- Returns what SCAN does.
return redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', '1000')
