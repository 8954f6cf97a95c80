-- Each type's attempts, by span of time: counts, and histograms of waits and runs (model/counters.py).
-- To add to them it takes: types (type -> TypeCounts) and spans (a slot's length in ms, and how many
-- are kept). To read, it takes one `span` and how many of its latest slots to `skip`.
-- Returns: slots (each one's number and count of types), and each type and its JSON.
local MAX_UNREGISTERED = 200   -- in a slot, since callers can invent types without end
local OTHER_TYPES = '_other'

local ctx = ...
local input = ctx.input

local function key_for(span, number)
  return ctx.keys.timings .. span[1] .. ':' .. number
end

local function add(sums, more)
  for name, amount in pairs(more) do
    sums[name] = type(amount) == 'table' and add(sums[name] or {}, amount) or (sums[name] or 0) + amount
  end
  return sums
end

local function add_to_slot(key, task_type, counts)
  local has_place = ctx:call('HEXISTS', key, task_type) == 1 or ctx:call('HLEN', key) < MAX_UNREGISTERED or
    ctx:call('HEXISTS', ctx.keys.handlers, task_type) == 1
  local field = has_place and task_type or OTHER_TYPES
  ctx:call('HSET', key, field, cjson.encode(add(cjson.decode(ctx:call('HGET', key, field) or '{}'), counts)))
end

if input.types then
  ctx:write_even_if_full()
  for _, span in ipairs(input.spans) do
    local key = key_for(span, math.floor(ctx.now / span[1]))
    for task_type, counts in pairs(input.types) do add_to_slot(key, task_type, counts) end
    ctx:call('PEXPIRE', key, span[1] * span[2])
  end
  return {}
end

local slots, blobs, latest = {}, {}, math.floor(ctx.now / input.span[1])
for number = latest - input.skip, latest - input.span[2] + 1, -1 do
  if ctx:step_is_full() then break end
  local stored = ctx:call('HGETALL', key_for(input.span, number))
  for _, blob in ipairs(stored) do blobs[#blobs + 1], ctx.bytes_handled = blob, ctx.bytes_handled + #blob end
  slots[#slots + 1] = {number, #stored / 2}
end
return {slots = slots}, blobs
