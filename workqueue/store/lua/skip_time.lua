-- Moves this namespace's clock on to the next due task or limit, for workqueue.testing.
-- Takes: queues. Returns: skipped (ms), which is 0 if nothing is waiting for a time.
--! use lanes

local due = earlier(score_at(key.scheduled, 0), score_at(key.retry, 0))
for _, queue in ipairs(input.queues) do
  local opens = score_at(lanes_key('limit', queue), 0)
  if opens and opens > NOW_MICROS and opens < math.huge then due = earlier(due, math.ceil(opens / 1000)) end
end
local skipped = due and math.max(due - NOW, 1) or 0
call('HINCRBY', key.meta, 'clock_offset', digits(skipped))
return reply({skipped = skipped})
