-- Samples the depth of the queues. Takes: maybe read. Returns: the chart's fields and values.
--! use chart

write_even_if_full()
sample_depth()
return reply({}, input.read and call('HGETALL', key.chart) or nil)
