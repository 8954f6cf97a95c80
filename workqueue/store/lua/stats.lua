-- Counts per queue. Takes: queues (to show even if unused), with_ages.
-- Returns: queues, each with the fields of QueueStats (model/views.py).
local entries = require('lib.entries')
local held_back = require('lib.held_back')
local prefetch = require('lib.prefetch')
local priorities = require('lib.priorities')
local tasks = require('lib.tasks')
local util = require('lib.util')

local COUNTS = {
  scheduled = 'scheduled', blocked = 'blocked', active = 'active', retry = 'retry', completed = 'completed',
  failed = 'failed', canceled = 'canceled', total_done = 'total-completed', total_failed = 'total-failed',
  total_expired = 'total-expired',
}

local ctx = ...

-- A bare entry has no ready_at, so the age is that of the first task behind it.
local function oldest_ready_at(queue)
  local ready_at = nil
  for _, most in ipairs({1, entries.READ_CHUNK}) do
    entries.walk(ctx, queue, 0, most, function(kind, id)
      ready_at = type(kind) == 'string' and tonumber(tasks.load(ctx, id).ready_at) or nil
      return ready_at
    end)
    if ready_at then break end
  end
  return util.earlier(ready_at, ctx:score_at(ctx.keys.held_back .. queue, 0))
end

local paused = util.set_of(ctx:call('SMEMBERS', ctx.keys.paused))
local names, queues, claimed_ahead = {}, {}, {}
for _, worker in ipairs(ctx:call('ZRANGE', ctx.keys.workers, 0, -1)) do
  for _, task in pairs(prefetch.unstarted(ctx, worker)) do
    claimed_ahead[task.queue] = (claimed_ahead[task.queue] or 0) + 1
  end
end
for _, level in ipairs(ctx:call('SMEMBERS', ctx.keys.queues)) do names[priorities.queue_of(level)] = true end
for name in pairs(paused) do names[name] = true end
for _, name in ipairs(ctx.input.queues) do names[name] = true end
for name in pairs(names) do
  local stats, oldest = {name = name, paused = paused[name] or false, pending = 0, held_back = 0}, nil
  for _, level in ipairs(priorities.levels_of(ctx, name)) do
    for field, measure in pairs(COUNTS) do
      stats[field] = (stats[field] or 0) + (ctx:call('HGET', ctx.keys.meta, measure .. ':' .. level) or 0)
    end
    local pending, ahead = entries.count_pending(ctx, level), claimed_ahead[level] or 0
    stats.pending, stats.active = stats.pending + pending + ahead, stats.active - ahead
    if pending > 0 then
      stats.held_back = stats.held_back + (stats.paused and pending or held_back.count(ctx, level))
      oldest = util.earlier(oldest, ctx.input.with_ages and oldest_ready_at(level) or nil)
    end
  end
  stats.ready = stats.pending - stats.held_back
  stats.oldest_age = oldest and math.max(ctx.now - math.floor(oldest / 1000), 0) / 1000 or cjson.null
  queues[#queues + 1] = stats
end
return {queues = queues}
