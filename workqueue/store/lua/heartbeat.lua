-- A worker's sign of life, and its share of the upkeep: recovery, trimming, the chart.
-- Takes: worker, interval, schedules, retention, stopping, maybe its profile (JSON) to join with, and
-- the `witnessed` of its last reply. Returns: a HeartbeatReply (protocol.py).
local chart = require('lib.chart')
local cleared = require('lib.cleared')
local departures = require('lib.departures')
local fleet = require('lib.fleet')
local handlers = require('lib.handlers')
local limits = require('lib.limits')
local rules = require('lib.rules')
local trimming = require('lib.trimming')
local util = require('lib.util')
local wakeups = require('lib.wakeups')

local ctx = ...
local input, keys, me = ctx.input, ctx.keys, ctx.input.worker

local function is_dead(worker, silence)
  local profile = ctx:call('HGET', keys.profiles, worker)
  return not profile or silence >= fleet.patience_with(ctx, worker, profile) or
    (silence >= fleet.DEAD_AFTER and fleet.is_subscribed(ctx, me) and not fleet.is_connected(ctx, worker))
end

-- After Redis was away or frozen everyone looks dead, so silence counts only as far as this worker
-- witnessed it: from one heartbeat to the next, and for no more than a little over their interval.
local function find_dead()
  local last, quiet, silences, dead = input.witnessed, 1.5 * input.interval, {}, nil
  local step = last and math.max(math.min(ctx.now - last.at, 1.25 * input.interval), 0)
  local silent = ctx:call('ZRANGEBYSCORE', keys.workers, '-inf', util.digits(ctx.now - quiet), 'WITHSCORES')
  for i = 1, #silent, 2 do
    local worker, before = silent[i], last and last.silences[silent[i]]
    silences[worker] = last and math.min(ctx.now - silent[i + 1], (before or quiet) + step) or 0
    if before and not dead and is_dead(worker, silences[worker]) then dead = worker end
  end
  return dead, silences
end

local function list_held()
  local held = {}
  for i, task in ipairs(fleet.held_by(ctx, me)) do
    local is_recalled = task.extra.recall == 'asked' or nil
    held[i] = {id = task.id, token = task.lease.token, cancel = task.extra.cancel, is_recalled = is_recalled}
  end
  for _, run in ipairs(limits.lingering_runs(ctx, me)) do held[#held + 1] = run end
  return held
end

if ctx.is_old_format or ctx:call('HEXISTS', keys.meta, 'migration') == 1 then return {needs_migration = true} end
ctx:write_even_if_full()
if ctx:call('HEXISTS', keys.profiles, me) == 0 then
  if not input.profile then return {needs_profile = true} end
  fleet.register(ctx, me, input.profile)
elseif (input.witnessed and input.witnessed.at or 0) <= tonumber(ctx:call('HGET', keys.meta, 'last_left') or -1) then
  -- The worker that has left may have run other code, whose rules must not outlive it.
  rules.publish(ctx, cjson.decode(ctx:call('HGET', keys.profiles, me)))
end
ctx:write('ZADD', keys.workers, ctx.now_text, me)
if input.stopping then ctx:write('SADD', keys.stopping, me) end

local reply, dead, silences = {undeclared = {}}, find_dead()
if dead then
  local has_crashed = ctx:call('SISMEMBER', keys.stopping, dead) == 0
  departures.note_death(ctx, dead)
  reply.recovered = {worker = dead, tasks = (fleet.retire(ctx, dead, has_crashed, true))}
end
reply.silences, reply.has_more = silences, trimming.resolve_and_trim(ctx, input.retention) or dead ~= nil
reply.trimmed_failures = tonumber(ctx:call('HGET', keys.meta, 'trimmed:failed'))
for _, queue in ipairs(ctx:call('SMEMBERS', keys.queues)) do cleared.check(ctx, queue) end
reply.has_cleared_lists = ctx.cleared_at and true
handlers.forget_expired(ctx)
limits.forget_past_pauses(ctx)
chart.sample_depth(ctx)
wakeups.send(ctx)

reply.held, reply.next_tick = list_held(), ctx:score_at(keys.ticks .. 'api', 0)
for _, name in ipairs(input.schedules) do
  reply.next_tick = util.earlier(reply.next_tick, tonumber(ctx:call('ZSCORE', keys.ticks .. 'code', name)))
  if ctx:call('HEXISTS', keys.declarers, name) == 0 then table.insert(reply.undeclared, name) end
end
return reply
