-- Pauses or resumes a queue. Takes: queue, paused.
--! use bells

write_even_if_full()
call(input.paused and 'SADD' or 'SREM', key.paused, input.queue)
if not input.paused then
  if call('EXISTS', queue_key(input.queue)) == 1 then queues_to_ring[input.queue] = true end
  lane_news[input.queue] = true
  ring_bells()
end
return reply({})
