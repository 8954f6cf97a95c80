-- Moves between states. Each takes a task out of one index and puts it in another, so a task is
-- always in exactly one. A script that moves tasks must commit().
local cleared = require('lib.cleared')
local deadlines = require('lib.deadlines')
local entries = require('lib.entries')
local failures = require('lib.failures')
local format = require('lib.format')
local limits = require('lib.limits')
local rules = require('lib.rules')
local tasks = require('lib.tasks')
local wait_sets = require('lib.wait_sets')
local wakeups = require('lib.wakeups')

local states = {}

-- `status` is a batch or a task: anything with a state, a queue and a lease.
function states.unindex(ctx, status, ids)
  local state, keys = status.state, ctx.keys
  if state == 'pending' then return end
  ctx:add(keys.meta, state .. ':' .. status.queue, -#ids)
  if state == 'active' then return ctx:write_each('SREM', keys.held .. status.lease.worker, ids) end
  local name = format.index_of(state, status.lease)
  ctx:write_each('ZREM', keys[name], ids)
  if format.ENDED[state] then ctx:add(keys.meta, 'bytes:' .. name, -status.lease.weight * #ids) end
end

local function index(ctx, state, queue, ids, lease, score)
  local keys = ctx.keys
  ctx:add(keys.meta, state .. ':' .. queue, #ids)
  if state == 'active' then return ctx:write_each('SADD', keys.held .. lease.worker, ids) end
  local name = format.index_of(state, lease)
  ctx:write_each('ZADD', keys[name], ids, score or lease.ended)
  if format.ENDED[state] then ctx:add(keys.meta, 'bytes:' .. name, lease.weight * #ids) end
end

-- For tasks that are not loaded, whose extra stays as it is, and (if pending) have been popped.
function states.move_batch(ctx, batch, state, lease)
  states.unindex(ctx, batch, batch.ids)
  index(ctx, state, batch.queue, batch.ids, lease)
  ctx:write_each('HSET', ctx.keys.statuses, batch.ids, nil, format.status(state, batch.mark, batch.queue, lease))
end

function states.leave(ctx, task)
  tasks.touch(ctx, task)
  if task.state == 'new' then return end
  local extra = task.extra
  if extra.recall then extra.recall = nil end
  if extra.lane then
    wait_sets.remove(ctx, task)
  elseif task.state == 'pending' then
    if not (task.popped or cleared.has_lost_entry(ctx, task)) then entries.mark_stale(ctx, task) end
  elseif extra.slot then
    limits.free_slots(ctx, task)
  elseif extra.group or extra.holds then
    failures.remove(ctx, task)
  elseif extra.awaits then
    extra.awaits = nil
    ctx:write('ZREM', ctx.keys.deadlines, task.id)
  end
  states.unindex(ctx, task, {task.id})
  task.lease = false
end

function states.move(ctx, task, state, lease, score)
  states.leave(ctx, task)
  task.state, task.lease = state, lease or false
  index(ctx, state, task.queue, {task.id}, lease, score)
end

local function become_pending(ctx, task)
  states.leave(ctx, task)
  task.state = 'pending'
  tasks.set(ctx, task, 'due', nil)
end

local function return_to_wait_set(ctx, task, name)
  wait_sets.add(ctx, task, name).look_at = ctx.now_micros_text
  ctx.wait_set_news[task.queue] = true
end

-- A task that is made from a bare entry has that entry's `position`, and takes its place. One that
-- has its key's turn stays ahead of the rest of that key.
function states.push_back(ctx, task)
  if task.state == 'scheduled' then
    deadlines.start(ctx, task, math.min(task.extra.due or ctx.now, ctx.now), rules.published(ctx, task.type).expires)
  elseif task.extra.expires then
    deadlines.start(ctx, task, ctx.now)
  end
  become_pending(ctx, task)
  cleared.check(ctx, task.queue)
  task.ready_at = format.next_ready_at(ctx)
  if task.extra.turn then return return_to_wait_set(ctx, task, task.extra.turn) end
  cleared.count(ctx, task.queue, 1)
  if task.position then
    ctx:call('LSET', ctx.keys.list(task.queue), task.position, entries.of(ctx, task))
  else
    ctx:write('RPUSH', ctx.keys.list(task.queue), entries.of(ctx, task))
  end
  ctx.queues_to_notify[task.queue] = true
end

-- Returns a claimed task to where it was taken from. Call it on the newest first, after
-- cleared.outlive().
function states.push_front(ctx, task)
  local wait_set = limits.wait_set_of(task)
  become_pending(ctx, task)
  if wait_set then
    return_to_wait_set(ctx, task, wait_set)
  else
    cleared.count(ctx, task.queue, 1)
    ctx:write('LPUSH', ctx.keys.list(task.queue), entries.of(ctx, task))
    ctx:add(ctx.keys.meta, 'taken:' .. task.queue, -1)
    ctx.queues_to_notify[task.queue] = true
  end
end

-- Queues the task at the tail, or holds it in `waiting_state` until it is due.
function states.push_when_due(ctx, task, waiting_state)
  local due = task.extra.due
  if not due or due <= ctx.now then return states.push_back(ctx, task) end
  states.move(ctx, task, waiting_state, nil, due)
  if due <= ctx.now + wakeups.SOON then ctx.queues_to_notify[task.queue] = true end
end

function states.due_after(ctx, delay)
  return delay > 0 and ctx.now + delay + 1 or nil   -- `now` is rounded down, and early is wrong
end

function states.commit(ctx)
  tasks.save(ctx)
  wait_sets.save(ctx)
  ctx:flush()
  failures.save(ctx)
end

return states
