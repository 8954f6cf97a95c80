-- Reads, without taking them, the entries near a queue's head that other clients pushed.
-- Takes: queue. Returns: those entries.
--! use entries

local bare = {}
walk_entries(input.queue, 0, STEP_TASKS, function(kind, _, entry)
  if kind == BARE then bare[#bare + 1] = entry end
end)
return reply({}, bare)
