-- After limits or workers have changed, makes a step's worth of wait sets worth a look again.
-- Takes: kind, queue, maybe cursor. Returns: cursor, which is "0" at the end.
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')
local wakeups = require('lib.wakeups')

local ctx = ...
local index = wait_sets.index(ctx, ctx.input.kind, ctx.input.queue)
local page = ctx:call('ZSCAN', index, ctx.input.cursor or 0, 'COUNT', util.STEP_TASKS)
ctx:write_even_if_full()
for i = 1, #page[2], 2 do ctx:write('ZADD', index, ctx.now_micros_text, page[2][i]) end
ctx.wait_set_news[ctx.input.queue] = true
wakeups.send(ctx)
return {cursor = tostring(page[1])}
