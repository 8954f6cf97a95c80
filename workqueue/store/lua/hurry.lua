-- Lets the tasks that handlers are waiting for jump the queue, since those handlers hold threads.
-- Takes: waits, each the id of a running task (empty if unknown) and of the one that it waits for.
-- Returns: clashes (Clash in protocol.py), where the one needs a limit's slot like the one the other holds.
local buckets = require('lib.buckets')
local cleared = require('lib.cleared')
local entries = require('lib.entries')
local limits = require('lib.limits')
local rules = require('lib.rules')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')
local wakeups = require('lib.wakeups')

local ctx = ...
local clashes = {}

local function find_clash(waiter, awaited, its_limits)
  local held = util.set_of(waiter.extra.turns_above or {})
  for name in limits.each_slot(waiter.extra.slot or '') do held[name] = true end
  for _, bucket in ipairs(buckets.of(ctx, awaited, its_limits)) do
    if held[bucket.name] and select(2, buckets.room(ctx, bucket, awaited.id)) == math.huge then
      return {waiter = waiter.id, awaited = awaited.id, limit = bucket.limit.name, bucket = bucket.name,
              max_running = bucket.max_running}
    end
  end
end

-- The newest goes first, so that a chain of waits is followed to its end.
local function move_ahead(task, its_limits)
  if not (task.extra.lane or its_limits or cleared.has_lost_entry(ctx, task)) then
    entries.mark_stale(ctx, task)
    task.ready_at = util.digits(task.ready_at + 1)   -- so that a later entry does not look stale
    wait_sets.add(ctx, task, wait_sets.type_set_for(task))
  end
  if not task.extra.lane or (its_limits and its_limits[1].ordered) then return end
  local set = wait_sets.open(ctx, task.queue, task.extra.lane)
  ctx:write('ZADD', set.key, '-' .. task.ready_at, task.id)
  if not its_limits then set.look_at = '0' end
end

ctx:write_even_if_full()
for _, wait in ipairs(ctx.input.waits) do
  local waiter, awaited = unpack(tasks.load_many(ctx, wait))
  if awaited and awaited.state == 'pending' then
    local its_limits = rules.of(ctx, awaited.type).limits
    clashes[#clashes + 1] = its_limits and waiter and find_clash(waiter, awaited, its_limits) or nil
    move_ahead(awaited, its_limits)
  end
end
states.commit(ctx)
entries.drop_stale_heads(ctx)
wakeups.send(ctx)
return {clashes = clashes}
