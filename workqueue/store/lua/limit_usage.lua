-- How limits are being used. It takes one of:
--   types    Returns running (limit -> attempts), held (limit -> tasks), and the types' rings.
--   ring     A queue and a type; with cursor. Returns a step's worth of its sets' sizes, and cursor.
--   sets     Each a queue and a name. Returns the value of each one's key, and its attempts.
local buckets = require('lib.buckets')
local held_back = require('lib.held_back')
local rules = require('lib.rules')
local tasks = require('lib.tasks')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local ctx = ...
local input, keys = ctx.input, ctx.keys

local function count_running()
  local running, stored = {}, ctx:call('HGETALL', keys.running)
  for i = 1, #stored, 2 do
    local name = buckets.limit_in(stored[i])
    running[name] = (running[name] or 0) + stored[i + 1]
  end
  return running
end

local function survey(types)
  local rings, waiting, limit_named = {}, {}, {}
  for _, queue in ipairs(ctx:call('SMEMBERS', keys.queues)) do
    for _, task_type in ipairs(ctx:call('ZRANGE', wait_sets.index(ctx, 'limit', queue), 0, -1)) do
      local limits = types[task_type] and rules.of(ctx, task_type).limits or {}
      local ring = wait_sets.ring(ctx, queue, task_type)
      if limits[1] and limits[1].key then table.insert(rings, {limits[1].name, queue, task_type}) end
      for _, limit in ipairs(limits) do
        local count = limit.key and held_back.by_value(ctx, ring, limit, limit == limits[1]) or
          held_back.size(ctx, ring)
        waiting[limit.name], limit_named[limit.name] = (waiting[limit.name] or 0) + count, limit
      end
    end
  end
  for name, limit in pairs(limit_named) do
    if not limit.key then waiting[name] = math.max(waiting[name] - buckets.room(ctx, buckets.open(ctx, limit)), 0) end
  end
  return {running = count_running(), held = waiting, rings = rings}
end

local function sizes_in(queue, task_type)
  local page = ctx:call('ZSCAN', wait_sets.ring(ctx, queue, task_type).key, input.cursor, 'COUNT', 4 * util.STEP_TASKS)
  local sizes = {}
  for i = 1, #page[2], 2 do sizes[page[2][i]] = ctx:call('ZCARD', wait_sets.key_for(ctx, queue, page[2][i])) end
  return {sizes = sizes, cursor = tostring(page[1])}
end

local function value_of(queue, name)
  local set = wait_sets.open(ctx, queue, name)
  local task = tasks.load(ctx, ctx:call('ZRANGE', set.key, 0, 0)[1] or '')
  local limit = task and (rules.of(ctx, task.type).limits or {})[1]
  if not (limit and limit.key) then return false end
  return {value = buckets.value_in(tasks.body(ctx, task), limit),
          running = tonumber(ctx:call('HGET', keys.running, buckets.in_name(set.name)) or 0)}
end

if input.types then return survey(util.set_of(input.types)) end
if input.ring then return sizes_in(unpack(input.ring)) end
local values = {}
for i, set in ipairs(input.sets) do values[i] = value_of(unpack(set)) end
return {values = values}
