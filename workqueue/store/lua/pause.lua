-- Pauses or resumes a queue. Takes: queue, paused.
local wakeups = require('lib.wakeups')

local ctx = ...
local queue = ctx.input.queue
ctx:write_even_if_full()
ctx:write(ctx.input.paused and 'SADD' or 'SREM', ctx.keys.paused, queue)
if not ctx.input.paused then
  ctx.queues_to_notify[queue], ctx.wait_set_news[queue] = ctx:exists(ctx.keys.list(queue)) or nil, true
  wakeups.send(ctx)
end
return {}
