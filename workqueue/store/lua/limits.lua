-- Sets (name, limit) or removes (name alone) an operator's limit; with no name it only reads.
-- Returns: the JSON of all such limits.
local ctx = ...
if ctx.input.name then
  ctx:write_even_if_full()
  ctx:write(ctx.input.limit and 'HSET' or 'HDEL', ctx.keys.limits, ctx.input.name, ctx.input.limit)
end
return {}, ctx:call('HVALS', ctx.keys.limits)
