-- A worker's sign of life, and its share of the upkeep: recovery, trimming, the chart.
-- Takes: worker, profile (JSON), connected_for, retention, stopping, last_chance (crashes).
-- Returns: a HeartbeatReply (protocol.py).
local chart = require('lib.chart')
local fleet = require('lib.fleet')
local history = require('lib.history')
local util = require('lib.util')
local wakeups = require('lib.wakeups')

local ctx = ...
local input, keys, me = ctx.input, ctx.keys, ctx.input.worker
local mine = cjson.decode(input.profile)

-- After an outage everyone looks dead, so only silence that this worker witnessed counts.
local function find_dead()
  local least = math.min(fleet.DEAD_AFTER, mine.lease)
  if input.connected_for < least then return nil end
  local silent = ctx:call('ZRANGEBYSCORE', keys.workers, '-inf', ctx.now - least, 'WITHSCORES')
  local sees_subscriptions = #silent > 0 and fleet.is_subscribed(ctx, me)
  for i = 1, #silent, 2 do
    local worker, silence = silent[i], math.min(ctx.now - silent[i + 1], input.connected_for)
    local profile = ctx:call('HGET', keys.profiles, worker)
    if silence >= (profile and cjson.decode(profile).lease or mine.lease) or
        (silence >= fleet.DEAD_AFTER and sees_subscriptions and not fleet.is_subscribed(ctx, worker)) then
      return worker
    end
  end
end

ctx:write_even_if_full()
if ctx:call('HEXISTS', keys.profiles, me) == 0 then fleet.register(ctx, me, mine, input.profile) end
ctx:write('ZADD', keys.workers, ctx.now_text, me)
if input.stopping then ctx:write('SADD', keys.stopping, me) end

local reply, dead = {held = {}, next_tick = ctx:score_at(keys.ticks .. 'api', 0)}, find_dead()
if dead then
  local has_crashed = ctx:call('SISMEMBER', keys.stopping, dead) == 0
  reply.recovered = {worker = dead, tasks = (fleet.retire(ctx, dead, has_crashed, input.last_chance))}
end
reply.has_more = history.resolve_and_trim(ctx, input.retention) or dead ~= nil
chart.sample_depth(ctx)
wakeups.send(ctx)

for i, task in ipairs(fleet.held_by(ctx, me)) do
  reply.held[i] = {id = task.id, token = task.lease.token, cancel = task.extra.cancel}
end
for _, name in ipairs(mine.schedules) do
  reply.next_tick = util.earlier(reply.next_tick, tonumber(ctx:call('ZSCORE', keys.ticks .. 'code', name)))
  reply.lacks_schedules = reply.lacks_schedules or ctx:call('HEXISTS', keys.schedules, name) == 0
end
return reply
