-- Pauses or resumes a queue. Takes: queue, paused.
local priorities = require('lib.priorities')
local wakeups = require('lib.wakeups')

local ctx = ...
local queue = ctx.input.queue
ctx:write_even_if_full()
ctx:write(ctx.input.paused and 'SADD' or 'SREM', ctx.keys.paused, queue)
if not ctx.input.paused then
  for _, level in ipairs(priorities.levels_of(ctx, queue)) do
    ctx.queues_to_notify[level], ctx.wait_set_news[level] = ctx:exists(ctx.keys.list(level)) or nil, true
  end
  wakeups.send(ctx)
end
return {}
