-- The common enqueue, kept small because it is called once for each task. See lib/enqueue.lua.
--! use enqueue

local fields = enqueue()
ring_bells()
return reply(fields)
