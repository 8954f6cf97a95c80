-- Reads as many of a task's stored steps as fit in one reply: the JSON and the value of each. With
-- `map` (a number), it reads the outcomes of that map's children. Takes: id, skip, count, maybe map.
local steps = require('lib.steps')
local util = require('lib.util')

local ctx = ...
local input, key, blobs = ctx.input, ctx.keys.steps .. ctx.input.id, {}

local function read(field)
  blobs[#blobs + 1] = ctx:call('HGET', key, field) or ''
  ctx.bytes_handled = ctx.bytes_handled + #blobs[#blobs]
end

for at = input.skip, math.min(input.count, input.skip + 4 * util.STEP_TASKS) - 1 do
  if ctx:step_is_full() then break end
  if not input.map then read('#' .. at + 1) end
  read(input.map and steps.value_field(input.map, at) or steps.value_field(at + 1))
end
return {}, blobs
