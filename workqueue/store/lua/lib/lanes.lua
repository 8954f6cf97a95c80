-- A lane holds pending tasks that a claim had to get past. It is named `type:...` when they wait
-- for a worker that can run them, and `limit:...` when they wait for a limit.
--! use records

local open_lanes = {}

local function lanes_key(kind, queue)
  return family.lanes .. kind .. ':' .. queue
end

local function open_lane(queue, name)
  local lane_key = family.lane .. queue .. ' ' .. name
  local lane = open_lanes[lane_key]
  if not lane then
    local size = call('ZCARD', lane_key)
    lane = {queue = queue, name = name, key = lane_key, size = size, is_new = size == 0,
            kind = string.match(name, '^%a+')}
    open_lanes[lane_key] = lane
  end
  return lane
end

local function join_lane(task, name)
  local lane = open_lane(task.queue, name)
  lane.size = lane.size + 1
  later('ZADD', lane.key, task.stamp, task.id)
  set_extra(task, 'lane', name)
  return lane
end

local function quit_lane(task)
  local lane = open_lane(task.queue, task.extra.lane)
  lane.size = lane.size - 1
  later('ZREM', lane.key, task.id)
  set_extra(task, 'lane', nil)
end

-- Queues in which a lane has appeared or woken, which other workers may want to know.
local lane_news = {}

local function save_lanes()
  for _, lane in pairs(open_lanes) do
    local index = lanes_key(lane.kind, lane.queue)
    if lane.size == 0 then
      call('ZREM', index, lane.name)
      call('SREM', family.sleepers .. lane.name, lane.queue)
    elseif lane.look_at or lane.is_new then
      call('ZADD', index, lane.look_at or NOW_MICROS_TEXT, lane.name)
      if lane.look_at == 'inf' then call('SADD', family.sleepers .. lane.name, lane.queue) end
      if lane.is_new then lane_news[lane.queue] = true end
    end
  end
  open_lanes = {}
end

-- Gives back a `max_running` slot and wakes the lanes that wait for one.
local function free_slot(task)
  local bucket = task.extra.slot
  set_extra(task, 'slot', nil)
  set_extra(task, 'booked', nil)
  if call('HINCRBY', key.running, bucket, -1) <= 0 then call('HDEL', key.running, bucket) end
  for _, queue in ipairs(call('SMEMBERS', family.sleepers .. bucket)) do
    call('ZADD', lanes_key('limit', queue), 'XX', NOW_MICROS_TEXT, bucket)
    lane_news[queue] = true
  end
  call('DEL', family.sleepers .. bucket)
end
