-- One step of a scan over the keys of the partition. It is a script so that on a
-- Cluster it reaches the partition's own node.
--
-- cursor
-- pattern
-- count    about how many keys to look at
--
-- Returns what SCAN does.
--use start

return call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ARGV[3])
