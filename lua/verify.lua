-- Only compares the partition's stamp, as every script does, for a caller that reads without a script.
return require('base.transaction').script(function()
  return 'ok'
end)
