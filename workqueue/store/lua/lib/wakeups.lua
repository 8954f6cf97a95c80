-- Idle workers wait in BLPOP on the wake-up lists of their queues, and on one of their own.
local priorities = require('lib.priorities')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local wakeups = {SOON = 1500}   -- ms; an idle worker learns of anything later by itself, in good time

-- It wakes one worker, which wakes the next if it leaves work behind.
function wakeups.notify(ctx, name)
  local list = ctx.keys.wakeup .. priorities.queue_of(name)
  if not ctx:exists(list) then ctx:call('RPUSH', list, 1) end
end

-- The worker of an active task then sends a heartbeat, from which it learns why.
function wakeups.tell_to_stop(ctx, task)
  redis.pcall('PUBLISH', ctx.keys.inbox .. task.lease.worker, task.id .. ' cancel null')
end

local function has_wait_set_ready_soon(ctx, queue)
  local first = util.earlier(ctx:score_at(wait_sets.index(ctx, 'type', queue), 0),
                             ctx:score_at(wait_sets.index(ctx, 'limit', queue), 0))
  return first and first <= ctx.now_micros + wakeups.SOON * 1000
end

-- Notifies ctx.queues_to_notify. ctx.wait_set_news is the queues in which a wait set has appeared
-- or woken; only the workers know which of them can take from it, so all but the caller are woken.
function wakeups.send(ctx, caller)
  for queue in pairs(ctx.queues_to_notify) do wakeups.notify(ctx, queue) end
  for queue in pairs(ctx.wait_set_news) do
    if has_wait_set_ready_soon(ctx, queue) then
      for _, worker in ipairs(ctx:call('ZRANGE', ctx.keys.workers, 0, -1)) do
        if worker ~= caller then wakeups.notify(ctx, '@' .. worker) end
      end
      return
    end
  end
end

return wakeups
