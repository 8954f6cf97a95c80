-- Reads, without taking them, the entries near a queue's head that other clients pushed. Takes: queue.
local entries = require('lib.entries')
local util = require('lib.util')

local ctx = ...
local bare = {}
entries.walk(ctx, ctx.input.queue, 0, util.STEP_TASKS, function(kind, _, entry)
  if kind == entries.BARE then bare[#bare + 1] = entry end
end)
return {}, bare
