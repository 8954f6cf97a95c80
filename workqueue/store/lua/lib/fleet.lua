-- Workers joining, living and leaving.
--
-- Two signs tell that a worker is dead: silence, and the end of its subscription, which the kernel
-- closes when the process dies but not when it is merely stuck.
local acks = require('lib.acks')
local format = require('lib.format')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')

local fleet = {DEAD_AFTER = 3000}   -- ms of silence from a worker whose subscription has closed

-- False too where the server will not say.
function fleet.is_subscribed(ctx, worker)
  local answer = redis.pcall('PUBSUB', 'NUMSUB', ctx.keys.inbox .. worker)
  return type(answer) == 'table' and (tonumber(answer[2]) or 0) > 0
end

-- For display. A dead worker stays registered until a live one has recovered its tasks.
function fleet.live_workers(ctx)
  local live, members = {}, ctx:call('ZRANGE', ctx.keys.workers, 0, -1, 'WITHSCORES')
  for i = 1, #members, 2 do
    local id, silence = members[i], ctx.now - members[i + 1]
    local profile = ctx:call('HGET', ctx.keys.profiles, id)
    if profile and (silence < fleet.DEAD_AFTER or
        (fleet.is_subscribed(ctx, id) and silence < cjson.decode(profile).lease)) then
      live[#live + 1] = {id = id, profile = profile, seen_at = ctx.now - silence}
    end
  end
  return live
end

local function count_handlers(ctx, profile, change)
  for _, queue in ipairs(profile.queues) do
    local key = ctx.keys.handlers .. queue
    for _, task_type in ipairs(profile.types) do
      if ctx:call('HINCRBY', key, task_type, change) <= 0 then ctx:write('HDEL', key, task_type) end
    end
    ctx.wait_set_news[queue] = true
  end
end

function fleet.register(ctx, worker, profile, profile_json)
  ctx:write('HSET', ctx.keys.meta, 'format', format.VERSION)
  ctx:call('SADD', ctx.keys.queues, 'default', unpack(profile.queues))
  ctx:write('HSET', ctx.keys.profiles, worker, profile_json)
  count_handlers(ctx, profile, 1)
end

function fleet.held_by(ctx, worker)
  local ids, held = ctx:call('SMEMBERS', ctx.keys.held .. worker), {}
  for i, task in ipairs(tasks.load_many(ctx, ids)) do
    if task and task.state == 'active' and task.lease.worker == worker then
      held[#held + 1] = task
    else
      ctx:write('SREM', ctx.keys.held .. worker, ids[i])
    end
  end
  return held
end

-- Hands back a step's worth of a worker's tasks, and forgets the worker once it holds none.
-- Returns how many it handed back, and whether it is gone.
function fleet.retire(ctx, worker, has_crashed, last_chance)
  local keys, returned, held = ctx.keys, 0, fleet.held_by(ctx, worker)
  acks.hand_back(ctx, held, function(task)
    if returned == util.STEP_TASKS or (returned > 0 and ctx:step_is_full()) then return 'stop' end
    returned = returned + 1
    -- One crash from failing, a task waits for its worker to hold nothing else before it starts.
    if has_crashed and not (task.extra.crashes == last_chance and #held > 1) then
      tasks.set(ctx, task, 'crashes', (task.extra.crashes or 0) + 1)
      acks.record_failed_attempt(ctx, task, 'its worker died')
    end
  end)
  states.commit(ctx)
  if ctx:exists(keys.held .. worker) then return returned, false end

  local profile = ctx:call('HGET', keys.profiles, worker)
  if profile then count_handlers(ctx, cjson.decode(profile), -1) end
  ctx:write('HDEL', keys.profiles, worker)
  ctx:write('SREM', keys.stopping, worker)
  ctx:write('ZREM', keys.workers, worker)
  ctx:delete(keys.wakeup .. '@' .. worker)
  return returned, true
end

return fleet
