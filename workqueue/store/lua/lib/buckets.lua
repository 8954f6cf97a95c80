-- A limit has a name and any of `starts` per `window` ms, `max_running`, `key` and `ordered`. It is
-- counted in a bucket, one for each value of its key. This is how much a bucket admits.
local rules = require('lib.rules')
local tasks = require('lib.tasks')

local buckets = {}

-- The value of a limit's key, as text.
function buckets.value_in(body, limit)
  local argument, is_readable, decoded = limit.key, pcall(cjson.decode, body)
  local value = is_readable and decoded.payload[argument]
  if value == nil then return limit.default or '' end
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

function buckets.name_for(limit_name, value)
  return 'limit:' .. limit_name .. (value and ':' .. string.sub(redis.sha1hex(value), 1, 20) or '')
end

-- From the name of a wait set.
function buckets.in_name(name)
  return string.match(name, '^[^|]+')
end

function buckets.limit_in(bucket_name)
  return string.match(bucket_name, '^limit:([^:]+)')
end

-- `json` is the task's body or its entry, if the caller has one at hand.
function buckets.name_of(ctx, task, limit, json)
  return buckets.name_for(limit.name, limit.key and buckets.value_in(json or tasks.body(ctx, task), limit))
end

function buckets.wait_set_for(ctx, task, rule, json)
  return buckets.name_of(ctx, task, rule.limits[1], json) .. rule.suffix
end

-- With the figures that hold in it. One of a limit with no key needs no name.
function buckets.open(ctx, limit, name)
  name = name or buckets.name_for(limit.name)
  local key = ctx.keys.value_limits
  local own = limit.key and rules.is_in_use(ctx, key) and ctx:call('HGET', key, name)
  own = own and cjson.decode(own) or limit
  return {
    name = name, limit = limit, starts = own.starts or limit.starts, window = own.window or limit.window,
    max_running = limit.ordered and 1 or own.max_running or limit.max_running,
    rate_limit = own.rate_limit or limit.rate_limit,
  }
end

-- All that decides which of a limit's buckets a body belongs to. A task notes it as `sorted_by`, so
-- that its body need not be decoded again to know that its wait set is still the right one.
function buckets.sorter(limit)
  limit.sorter = limit.sorter or limit.key and
    string.sub(redis.sha1hex(limit.name .. ' ' .. limit.key .. ' ' .. (limit.default or '')), 1, 10)
  return limit.sorter
end

function buckets.of(ctx, task, limits)
  local found, extra = {}, task.extra
  for i, limit in ipairs(limits) do
    local is_sorted = extra.sorted_by and extra.sorted_by == buckets.sorter(limit) and not extra.replaced
    found[i] = buckets.open(ctx, limit, is_sorted and buckets.in_name(extra.lane) or buckets.name_of(ctx, task, limit))
  end
  return found
end

function buckets.paused_until(ctx, bucket)
  local moment = rules.is_in_use(ctx, ctx.keys.pauses) and tonumber(ctx:call('ZSCORE', ctx.keys.pauses, bucket.name))
  return moment and moment > ctx.now and moment or nil
end

-- The id of the task that has the turn in an ordered bucket.
function buckets.turn_holder(ctx, bucket)
  return bucket.limit.ordered and ctx:call('HGET', ctx.keys.turns, bucket.name) or nil
end

-- How many tasks it admits at most, starting with the one that has this id. If that is 0, the
-- second result is when it opens, in microseconds, or infinity for when a slot is freed.
function buckets.room(ctx, bucket, id)
  local room, opens_at = bucket.starts or math.huge, buckets.paused_until(ctx, bucket)
  if bucket.max_running then
    local taken = ctx.fetch and ctx.fetch.slots_taken[bucket.name] or 0
    room = math.min(room, bucket.max_running - taken - (ctx:call('HGET', ctx.keys.running, bucket.name) or 0))
    if room <= 0 or (buckets.turn_holder(ctx, bucket) or id) ~= id then return 0, math.huge end
  end
  local oldest = bucket.starts and ctx:call('LINDEX', ctx.keys.starts .. bucket.name, bucket.starts - 1)
  if oldest and oldest + bucket.window > (opens_at or ctx.now) then opens_at = oldest + bucket.window end
  if opens_at then return 0, opens_at * 1000 end
  return room
end

return buckets
