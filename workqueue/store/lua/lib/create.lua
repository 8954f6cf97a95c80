-- Making tasks: for enqueue, for bare entries and for schedules.
-- A new task has id, queue, type and body. It may have retries, a fingerprint (when the caller chose
-- the id), and the options that model/options.py marks as being for the scripts.
local cleared = require('lib.cleared')
local dependencies = require('lib.dependencies')
local format = require('lib.format')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')

local create = {}

local COUNTS = {'listed', 'scheduled', 'blocked', 'active', 'retry', 'completed', 'failed', 'canceled'}

function create.unique_holder(ctx, digest)
  local id = ctx:call('HGET', ctx.keys.unique, digest)
  local holder = id and tasks.load(ctx, id)
  if not holder or format.ENDED[holder.state] then return nil end
  cleared.check(ctx, holder.queue)
  return not cleared.has_lost_entry(ctx, holder) and holder.id or nil
end

local function forget_if_unused(ctx, queue)
  local keys, fields = ctx.keys, {}
  for i, name in ipairs(COUNTS) do fields[i] = name .. ':' .. queue end
  for _, count in ipairs(ctx:read_many('HMGET', keys.meta, fields)) do
    if count then return end
  end
  if ctx:exists(keys.list(queue), keys.held_back .. queue) then return end
  ctx:write('SREM', keys.queues, queue)
  ctx:delete(keys.wakeup .. queue)
  ctx:call('HDEL', keys.meta, 'taken:' .. queue, 'total-completed:' .. queue, 'total-failed:' .. queue)
end

local function has_room_for_queues(ctx, new_tasks)
  local queues = {}
  for _, new in ipairs(new_tasks) do
    -- LLEN fails now, before anything is written, if the key is no list.
    queues[new.queue] = queues[new.queue] or ctx:call('LLEN', ctx.keys.list(new.queue))
  end
  local function fits()
    local added = 0
    for queue in pairs(queues) do added = added + 1 - ctx:call('SISMEMBER', ctx.keys.queues, queue) end
    return added == 0 or ctx:call('SCARD', ctx.keys.queues) + added <= util.MAX_QUEUES
  end
  if fits() then return true end
  for _, queue in ipairs(ctx:call('SMEMBERS', ctx.keys.queues)) do forget_if_unused(ctx, queue) end
  return fits()
end

-- Whether it is a stored task sent again. Only an id that the caller chose has a fingerprint.
local function is_resend(ctx, new, existing)
  if existing.extra.fingerprint then return existing.extra.fingerprint == new.fingerprint end
  return existing.queue == new.queue and existing.retries == (new.retries or '-') and
    tasks.body(ctx, existing) == new.body
end

-- Writes no task. Marks each new task that stands for an existing one with `same_as`, and returns
-- a refusal for each that cannot be made.
function create.check(ctx, new_tasks)
  local ids, rank_of, unique_ids, refusals = {}, {}, {}, {}
  local function refuse(i, cause, parent)
    refusals[#refusals + 1], new_tasks[i].is_refused = {cause = cause, index = i - 1, parent = parent}, true
  end

  for i, new in ipairs(new_tasks) do ids[i] = new.id end
  for i, status in ipairs(ctx:read_many('HMGET', ctx.keys.statuses, ids)) do
    local new = new_tasks[i]
    local twin = new_tasks[rank_of[new.id] or 0]
    if twin then
      if twin.fingerprint ~= new.fingerprint then refuse(i, 'conflict') end
      new.same_as = twin.same_as or twin.id
    elseif status then
      if not is_resend(ctx, new, tasks.load(ctx, new.id)) then refuse(i, 'conflict') end
      new.same_as = new.id
    elseif new.unique then
      new.same_as = unique_ids[new.unique] or create.unique_holder(ctx, new.unique)
      unique_ids[new.unique] = new.same_as or new.id
    end
    rank_of[new.id] = rank_of[new.id] or i
  end
  for i, new in ipairs(new_tasks) do
    if new.depends_on and not new.same_as then
      for position, status in ipairs(ctx:read_many('HMGET', ctx.keys.statuses, new.depends_on)) do
        local id = new.depends_on[position]
        if (rank_of[id] or i) < i and not new_tasks[rank_of[id]].is_refused then
          new.depends_on[position] = new_tasks[rank_of[id]].same_as or id
        elseif not status then
          refuse(i, 'unknown_parent', id)
          break
        end
      end
    end
  end
  if #refusals == 0 and not has_room_for_queues(ctx, new_tasks) then
    for i, new in ipairs(new_tasks) do
      if ctx:call('SISMEMBER', ctx.keys.queues, new.queue) == 0 then refuse(i, 'too_many_queues') end
    end
  end
  return refusals
end

local function store_one(ctx, new)
  local task = {
    id = new.id, state = 'new', ready_at = '-', queue = new.queue, type = new.type, retries = new.retries or '-',
    size = #new.body, created = ctx.now_text, lease = false, extra = tasks.NO_EXTRA, body = new.body,
    position = new.position, changed = false,
  }
  ctx.loaded[task.id] = task
  ctx:write('HSET', ctx.keys.bodies, task.id, task.body)
  tasks.set(ctx, task, 'due', new.run_at or states.due_after(ctx, new.delay or 0))
  tasks.set(ctx, task, 'fingerprint', new.fingerprint)
  if new.unique then
    tasks.set(ctx, task, 'unique', new.unique)
    ctx:write('HSET', ctx.keys.unique, new.unique, task.id)
  end
  if not new.depends_on then return states.push_when_due(ctx, task, 'scheduled') end
  tasks.set(ctx, task, 'parents', #new.depends_on)
  ctx:write_each('RPUSH', ctx.keys.parents .. task.id, new.depends_on)
  dependencies.block(ctx, task)
end

-- They must have passed check(), and parents must come before their dependents.
function create.store(ctx, new_tasks)
  local queues = {}
  for _, new in ipairs(new_tasks) do
    if not new.same_as then
      store_one(ctx, new)
      queues[new.queue] = true
    end
  end
  for queue in pairs(queues) do ctx:write('SADD', ctx.keys.queues, queue) end
end

return create
