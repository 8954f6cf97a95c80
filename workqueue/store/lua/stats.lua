-- Counts per queue. Takes: queues (to show even if unused), with_ages.
-- Returns: queues, each with the fields of QueueStats (model/views.py).
local entries = require('lib.entries')
local held_back = require('lib.held_back')
local tasks = require('lib.tasks')
local util = require('lib.util')

local COUNTS = {
  scheduled = 'scheduled', blocked = 'blocked', active = 'active', retry = 'retry', completed = 'completed',
  failed = 'failed', canceled = 'canceled', total_done = 'total-completed', total_failed = 'total-failed',
  total_expired = 'total-expired',
}

local ctx = ...

-- A bare entry has no ready_at, so the age is that of the first task behind it.
local function oldest_age(queue)
  local ready_at = nil
  for _, most in ipairs({1, entries.READ_CHUNK}) do
    entries.walk(ctx, queue, 0, most, function(kind, id)
      ready_at = type(kind) == 'string' and tonumber(tasks.load(ctx, id).ready_at) or nil
      return ready_at
    end)
    if ready_at then break end
  end
  ready_at = util.earlier(ready_at, ctx:score_at(ctx.keys.held_back .. queue, 0))
  return ready_at and math.max(ctx.now - math.floor(ready_at / 1000), 0) / 1000
end

local paused = util.set_of(ctx:call('SMEMBERS', ctx.keys.paused))
local names, queues = util.set_of(ctx:call('SMEMBERS', ctx.keys.queues)), {}
for name in pairs(paused) do names[name] = true end
for _, name in ipairs(ctx.input.queues) do names[name] = true end
for name in pairs(names) do
  local stats = {name = name, paused = paused[name] or false, pending = entries.count_pending(ctx, name)}
  for field, measure in pairs(COUNTS) do
    stats[field] = tonumber(ctx:call('HGET', ctx.keys.meta, measure .. ':' .. name)) or 0
  end
  stats.held_back = (stats.paused or stats.pending == 0) and stats.pending or held_back.count(ctx, name)
  stats.ready = stats.pending - stats.held_back
  stats.oldest_age = ctx.input.with_ages and stats.pending > 0 and oldest_age(name) or cjson.null
  queues[#queues + 1] = stats
end
return {queues = queues}
