-- Notes that these tasks' results have reached a caller. Takes: ids.
local results = require('lib.results')
local tasks = require('lib.tasks')

local ctx = ...
ctx:write_even_if_full()
for _, batch in ipairs((tasks.batches(ctx, ctx.input.ids))) do results.mark_batch_read(ctx, batch) end
return {}
