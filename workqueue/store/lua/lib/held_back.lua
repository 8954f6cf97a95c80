-- How many of a queue's pending tasks a limit holds back, so that no further worker would start them.
local buckets = require('lib.buckets')
local rules = require('lib.rules')
local tasks = require('lib.tasks')
local wait_sets = require('lib.wait_sets')

local held_back = {}

local SAMPLE, LEAST_SAMPLE, SETS_PER_CALL = 200, 5, 1000

-- Adds up measure(set) over a ring's sets with these scores. Past a sample of them it estimates.
local function sum_over(ctx, ring, from, to, measure)
  local most, sum = (ctx.sets_measured or 0) < SETS_PER_CALL and SAMPLE or LEAST_SAMPLE, 0
  local names = ctx:call('ZRANGEBYSCORE', ring.key, from, to, 'LIMIT', 0, most)
  for _, name in ipairs(names) do sum = sum + measure(wait_sets.open(ctx, ring.queue, name)) end
  ctx.sets_measured = (ctx.sets_measured or 0) + #names
  return #names < most and sum or math.floor(sum * ctx:call('ZCOUNT', ring.key, from, to) / most)
end

local function count_startable(ctx, ring, size, limits)
  local first, room = limits[1], math.huge
  for _, limit in ipairs(limits) do
    if not limit.key then room = math.min(room, (buckets.room(ctx, buckets.open(ctx, limit)))) end
  end
  if room == 0 or not first.key then return room end
  local function startable_in(set)
    local bucket = buckets.open(ctx, first, buckets.in_name(set.name))
    return math.min(set.size, (buckets.room(ctx, bucket, first.ordered and ctx:call('ZRANGE', set.key, 0, 0)[1])))
  end
  if first.ordered or first.max_running or first.starts then
    return math.min(room, sum_over(ctx, ring, '-inf', ctx.now_micros_text, startable_in))
  end
  -- Most values are then free, and one large backlog would throw an estimate of those far off.
  local asleep = sum_over(ctx, ring, '(' .. ctx.now_micros_text, 'inf', function(set) return set.size end)
  local awake = sum_over(ctx, ring, '-inf', ctx.now_micros_text, function(set) return set.size - startable_in(set) end)
  return math.min(room, size - asleep - awake)
end

function held_back.size(ctx, ring)
  return tonumber(ctx:call('HGET', ctx.keys.meta, ring.size_field)) or 0
end

local function count_in(ctx, ring, limits)
  local size = held_back.size(ctx, ring)
  return size - math.max(math.min(count_startable(ctx, ring, size, limits), size), 0)
end

-- By one limit that has a key. Unless it `names_sets`, it holds a set whose first task it holds.
function held_back.by_value(ctx, ring, limit, names_sets)
  if names_sets then return count_in(ctx, ring, {limit}) end
  return sum_over(ctx, ring, '-inf', 'inf', function(set)
    local task = tasks.load(ctx, ctx:call('ZRANGE', set.key, 0, 0)[1] or '')
    return task and buckets.room(ctx, buckets.of(ctx, task, {limit})[1], task.id) == 0 and set.size or 0
  end)
end

function held_back.count(ctx, queue)
  local count = 0
  for _, task_type in ipairs(ctx:call('ZRANGE', wait_sets.index(ctx, 'limit', queue), 0, SETS_PER_CALL)) do
    local limits = rules.of(ctx, task_type).limits
    if limits then count = count + count_in(ctx, wait_sets.ring(ctx, queue, task_type), limits) end
  end
  return count
end

return held_back
