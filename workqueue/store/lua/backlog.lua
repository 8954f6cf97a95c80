-- Whether a worker in burst mode still has anything to wait for. Takes: worker.
-- Returns: has_work.
local entries = require('lib.entries')
local fleet = require('lib.fleet')
local handlers = require('lib.handlers')
local priorities = require('lib.priorities')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local ctx = ...
local keys, me = ctx.keys, ctx.input.worker
local profile = ctx:call('HGET', keys.profiles, me)
if not profile then return {has_work = true} end
profile = cjson.decode(profile)

-- Tasks of types that are not for this worker do not keep it. Nor do those that sleep with no end
-- while nothing runs, which are behind a suspended task that has their key's turn.
local function has_own_wait_set(queue)
  for _, kind in ipairs({'type', 'limit'}) do
    local index, latest = wait_sets.index(ctx, kind, queue), 'inf'
    if kind == 'limit' and not ctx:exists(keys.running) then latest = '(inf' end
    for _, name in ipairs(ctx:call('ZRANGEBYSCORE', index, '-inf', latest, 'LIMIT', 0, util.STEP_TASKS)) do
      if handlers.takes(ctx, profile, wait_sets.type_in(name)) then return true end
    end
  end
end

for _, queue in ipairs(profile.queues) do
  for _, level in ipairs(priorities.levels_of(ctx, queue)) do
    local waits = entries.count_pending(ctx, level) > ctx:call('ZCARD', keys.held_back .. level) or
      ctx:call('HEXISTS', keys.meta, 'retry:' .. level) == 1 or has_own_wait_set(level)
    if waits and ctx:call('SISMEMBER', keys.paused, queue) == 0 then return {has_work = true} end
  end
end
local sees_subscriptions, workers = fleet.is_subscribed(ctx, me), ctx:call('ZRANGE', keys.workers, 0, -1, 'WITHSCORES')
for i = 1, #workers, 2 do
  local worker, looks_dead = workers[i], ctx.now - workers[i + 1] >= fleet.DEAD_AFTER
  if sees_subscriptions then looks_dead = not fleet.is_connected(ctx, worker) end
  if (looks_dead or worker == me) and ctx:exists(keys.held .. worker) then return {has_work = true} end
end
return {has_work = ctx:exists(keys.dependency_work)}
