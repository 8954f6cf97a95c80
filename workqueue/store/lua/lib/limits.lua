-- Fleet-wide limits. A limit has a name and any of `starts` per `window` ms, `max_running` and
-- `key`. It is counted in a bucket, one for each value of the key, which also names its lane.
--! use records

local LATEST_BOOKING = 3000   -- ms; no worker promises to start later than this

local limit_by_type, slots_taken = {}, {}

-- `declared` is the limit in the claiming worker's code. An operator's takes its place.
local function limit_on(task_type, declared)
  local limit = limit_by_type[task_type]
  if limit == nil then
    local name = declared and declared.name or task_type
    local overrides = call('HMGET', key.limits, name, task_type)
    local override = overrides[1] or overrides[2]
    limit = override and cjson.decode(override) or declared or false
    if limit then limit.name = name end
    limit_by_type[task_type] = limit
  end
  return limit
end

local function key_value(task, argument)
  local body = body_of(task)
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

local function bucket_of(task, limit)
  local value = limit.key and ':' .. string.sub(redis.sha1hex(key_value(task, limit.key)), 1, 20)
  return 'limit:' .. limit.name .. (value or '')
end

-- When the bucket may next admit a task: nil for now, 'inf' for when a slot is freed.
local function limit_opens_at(bucket, limit)
  local running = limit.max_running and (call('HGET', key.running, bucket) or 0) + (slots_taken[bucket] or 0)
  if running and running >= limit.max_running then return 'inf' end
  local oldest = limit.starts and call('LINDEX', family.starts .. bucket, limit.starts - 1)
  local opens = oldest and oldest + limit.window
  return opens and opens > NOW and digits(opens * 1000) or nil
end

-- A start is booked for the latest moment at which the worker will make it, since the rate must
-- hold between real starts and not just between claims.
local function charge_limit(task, bucket, limit, start_within)
  slots_taken[bucket] = (slots_taken[bucket] or 0) + 1
  set_extra(task, 'slot', bucket)
  if limit.starts then
    local starts, booked = family.starts .. bucket, digits(NOW + start_within)
    call('LPUSH', starts, booked)
    call('LTRIM', starts, 0, limit.starts - 1)
    call('PEXPIRE', starts, limit.window + LATEST_BOOKING)
    set_extra(task, 'booked', booked)
  end
end

-- After the commit, so that no error before it can leave a slot taken by nobody.
local function save_slots()
  for bucket, count in pairs(slots_taken) do call('HINCRBY', key.running, bucket, count) end
end
