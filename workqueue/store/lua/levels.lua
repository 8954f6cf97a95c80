-- Returns: the levels (see priorities.lua) that have tasks pending or claimed. Takes: queues, to look
-- at even if WorkQueue has put no task in them.
local entries = require('lib.entries')
local util = require('lib.util')

local ctx = ...
local keys, names, levels = ctx.keys, util.set_of(ctx.input.queues), {}
for _, key in ipairs({keys.queues, keys.paused}) do
  for _, name in ipairs(ctx:call('SMEMBERS', key)) do names[name] = true end
end
for level in pairs(names) do
  if entries.count_pending(ctx, level) > 0 or ctx:call('HEXISTS', keys.meta, 'active:' .. level) == 1 then
    levels[#levels + 1] = level
  end
end
return {levels = levels}
