-- One more step of dropping the stale entries at a queue's head. Takes: queue. Returns: has_more.
local entries = require('lib.entries')

local ctx = ...
ctx:write_even_if_full()
return {has_more = entries.drop_stale_head(ctx, ctx.input.queue)}
