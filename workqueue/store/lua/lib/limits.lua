-- Fleet-wide limits. A limit has a name and any of `starts` per `window` ms, `max_running` and
-- `key`. It is counted in a bucket, one for each value of the key, which also names its wait set.
local tasks = require('lib.tasks')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local limits = {}

local LATEST_BOOKING = 3000   -- ms; no worker promises to start later than this

-- `declared` is the limit in the fetching worker's code. An operator's takes its place.
function limits.on_type(ctx, task_type, declared)
  local name = declared and declared.name or task_type
  local overrides = ctx:call('HMGET', ctx.keys.limits, name, task_type)
  local override = overrides[1] or overrides[2]
  local limit = override and cjson.decode(override) or declared
  if limit then limit.name = name end
  return limit
end

local function key_value(body, argument)
  local readable, decoded = pcall(cjson.decode, body)
  local value = readable and decoded.payload[argument]
  if type(value) == 'number' and math.abs(value) >= 2 ^ 53 then
    -- cjson has rounded it, and neighbouring ids must not share a bucket.
    for literal in string.gmatch(body, '"' .. string.gsub(argument, '%p', '%%%0') .. '":(%-?%d+)') do
      if tonumber(literal) == value then return literal end
    end
  end
  if type(value) == 'number' then return string.format('%.17g', value) end
  if type(value) == 'table' then
    local is_encoded, encoded = pcall(cjson.encode, value)   -- a huge integer reads as infinity
    return is_encoded and encoded or ''
  end
  return (type(value) == 'string' or value == true) and tostring(value) or ''
end

function limits.bucket_of(ctx, task, limit)
  local value = limit.key and ':' .. string.sub(redis.sha1hex(key_value(tasks.body(ctx, task), limit.key)), 1, 20)
  return 'limit:' .. limit.name .. (value or '')
end

-- When the bucket may next admit a task: nil for now, 'inf' for when a slot is freed.
function limits.opens_at(ctx, bucket, limit)
  local running = limit.max_running and
    (ctx:call('HGET', ctx.keys.running, bucket) or 0) + (ctx.fetch.slots_taken[bucket] or 0)
  if running and running >= limit.max_running then return 'inf' end
  local oldest = limit.starts and ctx:call('LINDEX', ctx.keys.starts .. bucket, limit.starts - 1)
  local opens = oldest and oldest + limit.window
  return opens and opens > ctx.now and util.digits(opens * 1000) or nil
end

-- A start is booked for the latest moment at which the worker will make it, since the rate must
-- hold between real starts and not just between claims.
function limits.charge(ctx, task, bucket, limit)
  ctx.fetch.slots_taken[bucket] = (ctx.fetch.slots_taken[bucket] or 0) + 1
  tasks.set(ctx, task, 'slot', bucket)
  if limit.starts then
    local starts, booked = ctx.keys.starts .. bucket, util.digits(ctx.now + ctx.fetch.start_within)
    ctx:call('LPUSH', starts, booked)
    ctx:call('LTRIM', starts, 0, limit.starts - 1)
    ctx:call('PEXPIRE', starts, limit.window + LATEST_BOOKING)
    tasks.set(ctx, task, 'booked', booked)
  end
end

-- Call it after the commit, so that no error before that can leave a slot taken by nobody.
function limits.save_slots(ctx)
  for bucket, count in pairs(ctx.fetch.slots_taken) do ctx:add(ctx.keys.running, bucket, count) end
end

-- Gives back a `max_running` slot and wakes the wait sets that need one.
local function free(ctx, bucket)
  local keys = ctx.keys
  if ctx:call('HINCRBY', keys.running, bucket, -1) <= 0 then ctx:write('HDEL', keys.running, bucket) end
  for _, queue in ipairs(ctx:call('SMEMBERS', keys.sleepers .. bucket)) do
    ctx:call('ZADD', wait_sets.index(ctx, 'limit', queue), 'XX', ctx.now_micros_text, bucket)
    ctx.wait_set_news[queue] = true
  end
  ctx:delete(keys.sleepers .. bucket)
end

local function take_slot_from(ctx, task)
  local bucket = task.extra.slot
  tasks.set(ctx, task, 'slot', nil)
  tasks.set(ctx, task, 'booked', nil)
  return bucket
end

function limits.free_slot(ctx, task)
  free(ctx, take_slot_from(ctx, task))
end

-- For a run that goes on after its attempt is over. The slot stays with its worker.
function limits.linger(ctx, task)
  if not task.extra.slot then return end
  local run = task.id .. ' ' .. task.lease.token
  ctx:write('HSET', ctx.keys.lingering .. task.lease.worker, run, take_slot_from(ctx, task))
end

-- Each has an id and a token.
function limits.lingering_runs(ctx, worker)
  local runs = ctx:call('HKEYS', ctx.keys.lingering .. worker)
  for i, run in ipairs(runs) do
    local id, token = string.match(run, '^(%S+) (%S+)$')
    runs[i] = {id = id, token = token}
  end
  return runs
end

function limits.end_lingering(ctx, worker, id, token)
  local bucket = ctx:call('HGET', ctx.keys.lingering .. worker, id .. ' ' .. token)
  if not bucket then return end
  ctx:write('HDEL', ctx.keys.lingering .. worker, id .. ' ' .. token)
  free(ctx, bucket)
end

return limits
