-- Making tasks: for enqueue, for bare entries, for schedules and for maps.
-- A new task has id, queue, type and body. It may have retries, a fingerprint (when the caller chose
-- the id), and the options that model/options.py marks as being for the scripts.
local debounce = require('lib.debounce')
local dependencies = require('lib.dependencies')
local priorities = require('lib.priorities')
local rules = require('lib.rules')
local states = require('lib.states')
local tasks = require('lib.tasks')
local unique = require('lib.unique')
local util = require('lib.util')

local create = {}

local COUNTS = {'listed', 'scheduled', 'blocked', 'active', 'retry', 'completed', 'failed', 'canceled'}

local function forget_if_unused(ctx, queue)
  local keys, fields = ctx.keys, {}
  for i, name in ipairs(COUNTS) do fields[i] = name .. ':' .. queue end
  for _, count in ipairs(ctx:read_many('HMGET', keys.meta, fields)) do
    if count then return end
  end
  if ctx:exists(keys.list(queue), keys.held_back .. queue) then return end
  ctx:write('SREM', keys.queues, queue)
  ctx:write('SREM', keys.levels, queue)
  ctx:delete(keys.wakeup .. queue)
  ctx:write('HDEL', keys.sorted, queue)
  for _, name in ipairs({'taken', 'total-completed', 'total-failed', 'total-expired'}) do
    ctx:write('HDEL', keys.meta, name .. ':' .. queue)
  end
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
  if new.unique and not new.fingerprint then return true end   -- a debounce may have replaced its body
  return existing.queue == new.queue and existing.retries == (new.retries or '-') and
    tasks.body(ctx, existing) == new.body
end

local function why_not_debounce(ctx, new)
  if ctx.is_old_format then return 'debounce_too_early' end
  local limits = rules.of(ctx, new.type).limits
  return limits and limits[1].ordered and 'debounce_ordered'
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
    local receipt = new.debounce and debounce.receipt_for(ctx, new)
    local objection = new.debounce and why_not_debounce(ctx, new) or
      new.allow_failure and ctx.is_old_format and 'allow_failure_too_early'
    if receipt then
      new.same_as = receipt
    elseif objection then
      refuse(i, objection)
    elseif twin then
      if twin.fingerprint ~= new.fingerprint then refuse(i, 'conflict') end
      new.same_as = twin.same_as or twin.id
    elseif status then
      if not is_resend(ctx, new, tasks.load(ctx, new.id)) then refuse(i, 'conflict') end
      new.same_as = new.id
    elseif new.unique then
      local field = unique.field(new.type, new.unique)
      local holder = unique_ids[field] or (unique.holder(ctx, new.type, new.unique) or {}).id
      new[new.debounce and 'holder' or 'same_as'], unique_ids[field] = holder, holder or new.id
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

local function store_one(ctx, new, holder)
  local task = {
    id = new.id, state = 'new', ready_at = '-', queue = new.queue, type = new.type, retries = new.retries or '-',
    size = #new.body, created = ctx.now_text, lease = false, extra = tasks.NO_EXTRA, body = new.body,
    position = new.position, changed = false,
  }
  ctx.loaded[task.id] = task
  ctx:write('HSET', ctx.keys.bodies, task.id, task.body)
  tasks.set(ctx, task, 'due', new.run_at or states.due_after(ctx, new.delay or new.debounce or 0))
  tasks.set(ctx, task, 'fingerprint', new.fingerprint)
  tasks.set(ctx, task, 'expires', new.expires)
  tasks.set(ctx, task, 'unique', new.unique)
  tasks.set(ctx, task, 'child_of', new.child_of)
  tasks.set(ctx, task, 'turns_above', new.turns_above)
  if holder then return debounce.follow(ctx, task, holder) end
  if new.unique then unique.hold(ctx, task) end
  if not new.depends_on then return states.push_when_due(ctx, task, 'scheduled') end
  tasks.set(ctx, task, 'parents', #new.depends_on)
  tasks.set(ctx, task, 'allow_failure', new.allow_failure)
  ctx:write_each('RPUSH', ctx.keys.parents .. task.id, new.depends_on)
  dependencies.block(ctx, task)
end

-- They must have passed check(), and parents must come before their dependents.
function create.store(ctx, new_tasks)
  local queues = {}
  for _, new in ipairs(new_tasks) do
    if not new.same_as then
      local holder = new.holder and tasks.load(ctx, new.holder)
      local replaced = holder and debounce.replaceable(ctx, holder)
      if replaced then
        debounce.replace(ctx, replaced, new)
        new.same_as = replaced.id
      else
        store_one(ctx, new, holder)
        queues[new.queue] = true
      end
      if new.debounce then debounce.leave_receipt(ctx, new) end
    end
  end
  for queue in pairs(queues) do
    ctx:write('SADD', ctx.keys.queues, queue)
    if priorities.queue_of(queue) ~= queue then ctx:write('SADD', ctx.keys.levels, queue) end
  end
end

return create
