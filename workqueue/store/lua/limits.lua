-- Sets (name, limit) or removes (name alone) an operator's limit; with no name it only reads.
-- Returns: the JSON of all such limits.
--! use base

if input.name then
  write_even_if_full()
  call('HDEL', key.limits, input.name)
  if input.limit then call('HSET', key.limits, input.name, input.limit) end
end
return reply({}, call('HVALS', key.limits))
