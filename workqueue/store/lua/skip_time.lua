-- Moves this namespace's clock on to the next due task or limit, for workqueue.testing.
-- Takes: queues. Returns: skipped (ms), which is 0 if nothing is waiting for a time.
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local ctx = ...
local due = util.earlier(ctx:score_at(ctx.keys.scheduled, 0), ctx:score_at(ctx.keys.retry, 0))
for _, queue in ipairs(ctx.input.queues) do
  local opens = ctx:score_at(wait_sets.index(ctx, 'limit', queue), 0)
  if opens and opens > ctx.now_micros and opens < math.huge then due = util.earlier(due, math.ceil(opens / 1000)) end
end
local skipped = due and math.max(due - ctx.now, 1) or 0
ctx:add(ctx.keys.meta, 'clock_offset', skipped)
return {skipped = skipped}
