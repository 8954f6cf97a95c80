-- The one place where a task ends, and what it lets go of then.
local chart = require('lib.chart')
local children = require('lib.children')
local deadlines = require('lib.deadlines')
local failures = require('lib.failures')
local format = require('lib.format')
local limits = require('lib.limits')
local references = require('lib.references')
local states = require('lib.states')
local tasks = require('lib.tasks')
local unique = require('lib.unique')
local wakeups = require('lib.wakeups')
local watchers = require('lib.watchers')

local endings = {}

local KEPT_OVERHEAD = 450   -- bytes that Redis spends on a kept task beyond its JSON
local PARENT_OVERHEAD = 50  -- and on each task that it depends on
local ONLY_WHILE_LIVE = {
  'cancel', 'due', 'revoked', 'pardons', 'owes_retry', 'cohort', 'interrupted', 'follow_up', 'follows', 'replaced',
}

-- `index` is the one for a completed task that has a result.
local function ended_lease(ctx, lease, size, index)
  local worker, started = lease and lease.worker or '-', lease and lease.started or '-'
  return format.lease(worker, index or '-', started, ctx.now_text, math.ceil(size + KEPT_OVERHEAD))
end

-- For tasks that have ended or are being deleted.
function endings.let_go(ctx, ended)
  local with_keys = {}
  for _, task in ipairs(ended) do
    local extra = task.extra
    if extra.turn then limits.give_up_turn(ctx, task) end
    if extra.deadline then deadlines.stop(ctx, task) end
    if extra.unique then with_keys[#with_keys + 1] = task end
    -- Those of a failed task run on, for its retry.
    if extra.maps and task.state ~= 'failed' then children.drop(ctx, task) end
  end
  if with_keys[1] then unique.release(ctx, with_keys) end
end

local function end_alone(ctx, task, state, outcome)
  local extra, result = task.extra, outcome.results and outcome.results[task.id]
  task.size = task.size + #(result or '')
  local size = task.size + #(outcome.reason or '') + (state ~= 'completed' and extra.parents or 0) * PARENT_OVERHEAD +
    (extra.progress and ctx:call('HSTRLEN', ctx.keys.progress, task.id) or 0) + (extra.stored or 0)
  local index = result and (extra.child_of and 'with_result' or 'unread')
  states.move(ctx, task, state, ended_lease(ctx, outcome.lease or task.lease, size, index))
  endings.let_go(ctx, {task})
  for _, name in ipairs(ONLY_WHILE_LIVE) do task.extra[name] = nil end
  tasks.set(ctx, task, 'reason', outcome.reason)
  if state == 'failed' then failures.add(ctx, task, outcome.group) end
  if extra.child_of then children.report(ctx, task, result) end
  if state == 'failed' then
    if extra.tolerated then references.propagate(ctx, task, state) end
  else
    references.propagate(ctx, task, state == 'completed' and state or 'was canceled')
  end
  if state == 'completed' then references.unpin_parents(ctx, task) else failures.weigh_later(ctx, task) end
end

-- `outcome` has what the state needs: for `completed`, the size of each task and maybe results
-- (id -> JSON, for all of them or none); for `failed`, a group; for `canceled`, a reason.
function endings.finish(ctx, batch, state, outcome)
  local ids, results = batch.ids, outcome.results
  if batch.mark == format.ALONE then
    for _, task in ipairs(batch.tasks or tasks.load_many(ctx, ids)) do end_alone(ctx, task, state, outcome) end
  else
    local with_extras = batch.mark == format.LIGHT and tasks.read_batch(ctx, batch) or {}
    for _, task in ipairs(with_extras) do
      if task.extra.slot then limits.free_slots(ctx, task) end
    end
    endings.let_go(ctx, with_extras)
    states.move_batch(ctx, batch, state, ended_lease(ctx, batch.lease, outcome.size, results and 'unread'))
  end
  for i = 1, results and #ids or 0 do ctx:write('HSET', ctx.keys.results, ids[i], results[ids[i]]) end
  if state ~= 'canceled' then
    ctx:add(ctx.keys.meta, 'total-' .. state .. ':' .. batch.queue, #ids)
    chart.add(ctx, state, #ids)
  end
  watchers.notify(ctx, ids, state, results)
end

local function batch_of(task)
  return {ids = {task.id}, tasks = {task}, queue = task.queue, mark = format.ALONE}
end

-- For a success under a `lease` that the task no longer has.
function endings.complete(ctx, task, lease, results)
  endings.finish(ctx, batch_of(task), 'completed', {lease = lease, results = results})
end

function endings.fail(ctx, task, group)
  endings.finish(ctx, batch_of(task), 'failed', {group = group})
end

function endings.cancel(ctx, task, reason)
  endings.finish(ctx, batch_of(task), 'canceled', {reason = reason})
end

-- For one that is not running.
function endings.cancel_reason(task)
  local has_run = task.extra.attempts or task.extra.interrupted
  return task.extra.steps and 'canceled while it was waiting to go on' or
    has_run and 'canceled while it was waiting to run again' or 'canceled before it ran'
end

-- A running task is only told, and then this returns true.
function endings.cancel_or_tell(ctx, task, reason)
  if task.state ~= 'active' then return endings.cancel(ctx, task, reason) end
  tasks.set(ctx, task, 'cancel', true)
  tasks.set(ctx, task, 'revoked', nil)
  wakeups.tell_to_stop(ctx, task)
  return true
end

function endings.expire(ctx, task)
  ctx:add(ctx.keys.meta, 'total-expired:' .. task.queue, 1)
  endings.cancel(ctx, task, 'expired before it could ' .. (task.extra.attempts and 'be retried' or 'start'))
end

return endings
