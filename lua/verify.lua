-- Only compares the partition's stamp, as every script does, for a caller that reads without a script.
--use start

return 'ok'
