-- After limits or workers have changed, makes a step's worth of wait sets worth a look again.
-- Takes: queue, and the kind of an index or the type of a ring; maybe cursor.
-- Returns: cursor, which is "0" at the end; and from the index of `limit`, rings.
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')
local wakeups = require('lib.wakeups')

local ctx = ...
local input, rings = ctx.input, {}
local index = input.type and wait_sets.ring(ctx, input.queue, input.type).key or
  wait_sets.index(ctx, input.kind, input.queue)
local page = ctx:call('ZSCAN', index, input.cursor or 0, 'COUNT', util.STEP_TASKS)
ctx:write_even_if_full()
for i = 1, #page[2], 2 do
  -- Until the migration has reached them, the index of `limit` has wait sets too.
  if wait_sets.is_ring(page[2][i]) then
    rings[#rings + 1] = page[2][i]
  elseif tonumber(page[2][i + 1]) > ctx.now_micros then
    ctx:write('ZADD', index, ctx.now_micros_text, page[2][i])
  end
end
wait_sets.save(ctx)
ctx.wait_set_news[input.queue] = true
wakeups.send(ctx)
return {cursor = tostring(page[1]), rings = rings}
