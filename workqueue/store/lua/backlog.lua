-- Whether a worker in burst mode still has anything to wait for. Takes: worker, queues.
-- Returns: has_work.
local entries = require('lib.entries')
local fleet = require('lib.fleet')

local ctx = ...
local keys, me = ctx.keys, ctx.input.worker
for _, queue in ipairs(ctx.input.queues) do
  local waits = entries.count_pending(ctx, queue) > 0 or ctx:call('HEXISTS', keys.meta, 'retry:' .. queue) == 1
  if waits and ctx:call('SISMEMBER', keys.paused, queue) == 0 then return {has_work = true} end
end
local sees_subscriptions, workers = fleet.is_subscribed(ctx, me), ctx:call('ZRANGE', keys.workers, 0, -1, 'WITHSCORES')
for i = 1, #workers, 2 do
  local worker, looks_dead = workers[i], ctx.now - workers[i + 1] >= fleet.DEAD_AFTER
  if sees_subscriptions then looks_dead = not fleet.is_subscribed(ctx, worker) end
  if (looks_dead or worker == me) and ctx:exists(keys.held .. worker) then return {has_work = true} end
end
return {has_work = ctx:exists(keys.dependency_work)}
