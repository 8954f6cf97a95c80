-- Keeps the tasks that an operator is being asked about, or gives them up once.
-- Takes: token, and to keep it the selection's bytes. Returns: the bytes, if they are still kept.
local KEPT_FOR, MOST, MAX_BYTES = 3600 * 1000, 100, 16 * 1024 * 1024

local ctx = ...
local key, token, selection = ctx.keys.selections, ctx.input.token, ctx.args[2]
ctx:write_even_if_full()
if not selection then
  selection = ctx:call('HGET', key, token)
  ctx:write('HDEL', key, token)
  return {}, {selection or nil}
end

-- Tokens sort by time. The newest is kept whatever its size.
local older, bytes = ctx:call('HKEYS', key), #selection
table.sort(older, function(a, b) return a > b end)
for rank, other in ipairs(older) do
  bytes = bytes + ctx:call('HSTRLEN', key, other)
  if rank >= MOST or bytes > MAX_BYTES then ctx:write('HDEL', key, other) end
end
ctx:call('HSET', key, token, selection)
ctx:call('PEXPIRE', key, KEPT_FOR)
return {}
