-- After limits have changed, makes a step's worth of a queue's limit lanes worth a look again.
-- Takes: queue, cursor. Returns: cursor, which is "0" at the end.
--! use bells

local index = lanes_key('limit', input.queue)
local page = call('ZSCAN', index, input.cursor, 'COUNT', STEP_TASKS)
write_even_if_full()
for i = 1, #page[2], 2 do later('ZADD', index, NOW_MICROS_TEXT, page[2][i]) end
flush_writes()
lane_news[input.queue] = true
ring_bells()
return reply({cursor = tostring(page[1])})
