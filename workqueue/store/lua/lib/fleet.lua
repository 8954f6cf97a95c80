-- Workers joining, living and leaving.
--
-- Two signs tell that a worker is dead: silence, and the end of its subscription, which the kernel
-- closes when the process dies but not when it is merely stuck.
local acks = require('lib.acks')
local crashes = require('lib.crashes')
local departures = require('lib.departures')
local format = require('lib.format')
local handlers = require('lib.handlers')
local limits = require('lib.limits')
local rules = require('lib.rules')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')

local fleet = {DEAD_AFTER = 3000}   -- ms of silence from a worker whose subscription has closed

local LEASES_WHEN_BUSY = 5

-- False too where the server will not say.
function fleet.is_subscribed(ctx, worker)
  local answer = redis.pcall('PUBSUB', 'NUMSUB', ctx.keys.inbox .. worker)
  return type(answer) == 'table' and (tonumber(answer[2]) or 0) > 0
end

-- A worker's watchdog process subscribes to say that it is alive, but too busy to speak.
local function is_busy(ctx, worker)
  return fleet.is_subscribed(ctx, worker .. ':busy')
end

function fleet.is_connected(ctx, worker)
  return fleet.is_subscribed(ctx, worker) or is_busy(ctx, worker)
end

-- How long a connected worker may be silent.
function fleet.patience_with(ctx, worker, profile_json)
  return cjson.decode(profile_json).lease * (is_busy(ctx, worker) and LEASES_WHEN_BUSY or 1)
end

-- For display. The second result is the dead ones, which stay registered until a live one has
-- recovered their tasks.
function fleet.live_workers(ctx)
  local live, dead, members = {}, {}, ctx:call('ZRANGE', ctx.keys.workers, 0, -1, 'WITHSCORES')
  for i = 1, #members, 2 do
    local id, silence = members[i], ctx.now - members[i + 1]
    local profile = ctx:call('HGET', ctx.keys.profiles, id)
    if profile then
      local is_live = silence < fleet.DEAD_AFTER or
        (fleet.is_connected(ctx, id) and silence < fleet.patience_with(ctx, id, profile))
      table.insert(is_live and live or dead, {id = id, profile = profile, seen_at = ctx.now - silence})
    end
  end
  return live, dead
end

function fleet.register(ctx, worker, profile_json)
  local profile = cjson.decode(profile_json)
  ctx:write('HSET', ctx.keys.meta, 'format', format.VERSION)
  ctx:write_each('SADD', ctx.keys.queues, {'default', unpack(profile.queues)})
  ctx:write('HSET', ctx.keys.profiles, worker, profile_json)
  ctx:write('HDEL', ctx.keys.deaths, worker)
  handlers.count(ctx, profile.types, 1)
  rules.publish(ctx, profile)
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

local function forget(ctx, worker)
  local keys, json = ctx.keys, ctx:call('HGET', ctx.keys.profiles, worker)
  if json then
    local profile = cjson.decode(json)
    departures.keep_profile(ctx, worker, profile.queues, json)
    handlers.count(ctx, profile.types, -1)
    for i, declarer in ipairs(ctx:read_many('HMGET', keys.declarers, profile.schedules)) do
      if declarer == worker then ctx:write('HDEL', keys.declarers, profile.schedules[i]) end
    end
  end
  for _, run in ipairs(limits.lingering_runs(ctx, worker)) do limits.end_lingering(ctx, worker, run.id, run.token) end
  states.commit(ctx)
  ctx:write('HSET', keys.meta, 'last_left', ctx.now_text)
  ctx:write('HDEL', keys.profiles, worker)
  ctx:write('SREM', keys.stopping, worker)
  ctx:write('ZREM', keys.workers, worker)
  ctx:delete(keys.wakeup .. '@' .. worker, keys.running_on .. worker)
end

-- Hands back a step's worth of a worker's tasks, and forgets the worker once it holds none.
-- Returns how many it handed back, and whether it is gone.
function fleet.retire(ctx, worker, has_crashed, may_be_alive)
  local returned, held = 0, fleet.held_by(ctx, worker)
  local charge = has_crashed and crashes.charger(ctx, worker, held)
  acks.hand_back(ctx, held, function(task)
    if returned == util.STEP_TASKS or (returned > 0 and ctx:step_is_full()) then return 'stop' end
    returned = returned + 1
    if may_be_alive then crashes.remember_lease(ctx, task, has_crashed) end
    if charge then charge(task) end
  end)
  states.commit(ctx)
  if ctx:exists(ctx.keys.held .. worker) then return returned, false end
  forget(ctx, worker)
  return returned, true
end

return fleet
