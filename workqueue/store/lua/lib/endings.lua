-- The one place where a task ends, and what it lets go of then.
local chart = require('lib.chart')
local format = require('lib.format')
local references = require('lib.references')
local states = require('lib.states')
local tasks = require('lib.tasks')
local watchers = require('lib.watchers')

local endings = {}

local KEPT_OVERHEAD = 450   -- bytes that Redis spends on a kept task beyond its JSON

local function ended_lease(ctx, lease, size)
  local worker, started = lease and lease.worker or '-', lease and lease.started or '-'
  return format.lease(worker, '-', started, ctx.now_text, math.ceil(size + KEPT_OVERHEAD))
end

function endings.free_unique_key(ctx, task)
  local digest = task.extra.unique
  if digest and ctx:call('HGET', ctx.keys.unique, digest) == task.id then ctx:write('HDEL', ctx.keys.unique, digest) end
end

local function end_with_extra(ctx, task, state, outcome)
  task.size = task.size + #(outcome.results and outcome.results[task.id] or '')
  states.move(ctx, task, state, ended_lease(ctx, task.lease, task.size))
  endings.free_unique_key(ctx, task)
  tasks.set(ctx, task, 'cancel', nil)
  tasks.set(ctx, task, 'due', nil)
  tasks.set(ctx, task, 'reason', outcome.reason)
  if state == 'failed' then
    tasks.set(ctx, task, 'group', outcome.group)
    ctx:write('ZADD', ctx.keys.group .. outcome.group, ctx.now_text, task.id)
    ctx.changed_groups[outcome.group] = true
  else
    references.propagate(ctx, task, state == 'completed' and state or 'was canceled')
  end
  if state == 'completed' then references.unpin_parents(ctx, task) end
end

-- `outcome` has what the state needs: for `completed`, the size of each task and maybe results
-- (id -> JSON); for `failed`, a group; for `canceled`, a reason.
function endings.finish(ctx, batch, state, outcome)
  local ids, results = batch.ids, outcome.results
  if batch.has_extra then
    for _, task in ipairs(batch.tasks or tasks.load_many(ctx, ids)) do end_with_extra(ctx, task, state, outcome) end
  else
    states.move_batch(ctx, batch, state, ended_lease(ctx, batch.lease, outcome.size))
  end
  for i = 1, results and #ids or 0 do
    if results[ids[i]] then ctx:write('HSET', ctx.keys.results, ids[i], results[ids[i]]) end
  end
  if state ~= 'canceled' then
    ctx:add(ctx.keys.meta, 'total-' .. state .. ':' .. batch.queue, #ids)
    chart.add(ctx, state, #ids)
  end
  watchers.notify(ctx, ids, state, results)
end

local function batch_of(task)
  return {ids = {task.id}, tasks = {task}, queue = task.queue, has_extra = true}
end

function endings.fail(ctx, task, group)
  endings.finish(ctx, batch_of(task), 'failed', {group = group})
end

function endings.cancel(ctx, task, reason)
  endings.finish(ctx, batch_of(task), 'canceled', {reason = reason})
end

return endings
