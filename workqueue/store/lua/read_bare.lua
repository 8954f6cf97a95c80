-- Reads, without taking them, a step's worth of the entries that other clients pushed.
-- Takes: queue, and maybe the position to start from.
local entries = require('lib.entries')
local util = require('lib.util')

local ctx = ...
local queue, bare = ctx.input.queue, {}
entries.walk(ctx, queue, entries.index_of(ctx, queue, ctx.input.position), util.STEP_TASKS, function(kind, _, entry)
  if kind == entries.BARE then bare[#bare + 1] = entry end
end)
return {}, bare
