-- Samples the depth of the queues. Takes: maybe read. Returns: the chart's fields and values.
local chart = require('lib.chart')

local ctx = ...
ctx:write_even_if_full()
chart.sample_depth(ctx)
return {}, ctx.input.read and ctx:call('HGETALL', ctx.keys.chart) or nil
