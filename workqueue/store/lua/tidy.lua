-- One more step of dropping the stale entries at a queue's head.
-- Takes: queue. Returns: has_more.
--! use entries

write_even_if_full()
return reply({has_more = drop_stale_head(input.queue)})
