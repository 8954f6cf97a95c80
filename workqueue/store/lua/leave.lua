-- A worker hands back what it holds and signs off.
-- Takes: worker. Returns: gone, which is false until all its tasks are back.
--! use fleet

write_even_if_full()
local _, gone = retire_worker(input.worker, false)
commit_and_settle()
ring_bells()
return reply({gone = gone})
