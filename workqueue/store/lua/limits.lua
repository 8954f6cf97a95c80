-- Sets (name, limit) or removes (name alone) an operator's limit, or with a `value` that value's own
-- figures. Either ends its pauses. With no name it only reads.
-- Returns: maybe is_full; or when it reads, pauses (limit -> its latest end), and the JSON of all
-- that operators have set.
local buckets = require('lib.buckets')
local rules = require('lib.rules')

local MAX_VALUES = 10000

local ctx = ...
local input, keys = ctx.input, ctx.keys
local paused = ctx:call('ZRANGEBYSCORE', keys.pauses, ctx.now_text, 'inf', 'WITHSCORES', 'LIMIT', 0, MAX_VALUES)

if input.name then
  local bucket = buckets.name_for(input.name, input.value)
  local hash, field = input.value and keys.value_limits or keys.limits, input.value and bucket or input.name
  local is_new_value = input.value and input.limit and ctx:call('HEXISTS', hash, field) == 0
  if is_new_value and ctx:call('HLEN', hash) >= MAX_VALUES then return {is_full = true} end
  ctx:write_even_if_full()
  ctx:write(input.limit and 'HSET' or 'HDEL', hash, field, input.limit)
  ctx:write('ZREM', keys.pauses, bucket)
  if input.value then return {} end
  rules.note_change(ctx)
  for i = 1, #paused, 2 do
    if buckets.limit_in(paused[i]) == input.name then ctx:write('ZREM', keys.pauses, paused[i]) end
  end
  return {}
end

local stored, pauses = ctx:call('HVALS', keys.limits), {}
for i = 1, #paused, 2 do pauses[buckets.limit_in(paused[i])] = tonumber(paused[i + 1]) end
for _, figures in ipairs(ctx:call('HVALS', keys.value_limits)) do stored[#stored + 1] = figures end
return {pauses = pauses}, stored
