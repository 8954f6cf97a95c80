-- Moves this namespace's clock on, for workqueue.testing: `by` ms, or else to the next due task or
-- limit of these `queues`. Returns: skipped (ms), which is 0 if nothing is waiting for a time.
local priorities = require('lib.priorities')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local ctx = ...
local due = util.earlier(ctx:score_at(ctx.keys.scheduled, 0), ctx:score_at(ctx.keys.retry, 0))
for _, queue in ipairs(ctx.input.queues) do
  for _, level in ipairs(priorities.levels_of(ctx, queue)) do
    due = util.earlier(due, wait_sets.next_opening(ctx, level))
  end
end
local skipped = ctx.input.by or due and math.max(due - ctx.now, 1) or 0
ctx:add(ctx.keys.meta, 'clock_offset', skipped)
return {skipped = skipped}
