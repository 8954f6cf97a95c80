-- Making tasks: for enqueue, for bare entries and for schedules.
-- A draft has id, queue and type, and may have retries, delay, run_at, unique, fingerprint (set
-- when the caller chose the id) and depends_on.
--! use dependencies

local function unique_holder(digest)
  local id = call('HGET', key.unique, digest)
  local holder = id and load_task(id)
  return holder and not ENDED[holder.state] and holder.id
end

local function queue_is_unused(queue)
  local fields = {}
  for i, state in ipairs({'scheduled', 'blocked', 'active', 'retry', 'completed', 'failed', 'canceled'}) do
    fields[i] = state .. ':' .. queue
  end
  for _, count in ipairs(call('HMGET', key.meta, unpack(fields))) do
    if count then return false end
  end
  return call('EXISTS', queue_key(queue), family.parked .. queue, family.handlers .. queue) == 0
end

local function forget_unused_queues()
  for _, queue in ipairs(call('SMEMBERS', key.queues)) do
    if queue_is_unused(queue) then
      call('SREM', key.queues, queue)
      call('DEL', family.bell .. queue)
      call('HDEL', key.meta, 'taken:' .. queue, 'total-completed:' .. queue, 'total-failed:' .. queue)
    end
  end
end

local function has_room_for_queues(drafts)
  local queues = {}
  for _, draft in ipairs(drafts) do
    -- LLEN fails now, not halfway through the writes, if the key is no list.
    queues[draft.queue] = queues[draft.queue] or call('LLEN', queue_key(draft.queue))
  end
  local function fits()
    local added = 0
    for queue in pairs(queues) do added = added + 1 - call('SISMEMBER', key.queues, queue) end
    return added == 0 or call('SCARD', key.queues) + added <= MOST_QUEUES
  end
  if fits() then return true end
  forget_unused_queues()
  return fits()
end

-- Whether a draft is a stored task sent again. Only an id that the caller chose has a fingerprint.
local function is_same_task(existing, draft)
  if existing.extra.fingerprint then return existing.extra.fingerprint == draft.fingerprint end
  return body_of(existing) == draft.body
end

-- Writes no task. Marks each draft that stands for an existing task with `same_as`, and returns
-- a refusal for each that cannot be made.
local function check_drafts(drafts)
  local ids, rank_of, unique_ids = {}, {}, {}
  local refusals = {}
  local function refuse(i, cause, parent)
    refusals[#refusals + 1] = {cause = cause, index = i - 1, parent = parent}
    drafts[i].is_refused = true
  end

  for i, draft in ipairs(drafts) do ids[i] = draft.id end
  for i, place in ipairs(read_many('HMGET', key.places, ids)) do
    local draft = drafts[i]
    local twin, existing = drafts[rank_of[draft.id] or 0], place and load_task(draft.id)
    if twin then
      if twin.fingerprint ~= draft.fingerprint then refuse(i, 'conflict') end
      draft.same_as = twin.same_as or twin.id
    elseif existing then
      if not is_same_task(existing, draft) then refuse(i, 'conflict') end
      draft.same_as = draft.id
    elseif draft.unique then
      draft.same_as = unique_ids[draft.unique] or unique_holder(draft.unique) or nil
      unique_ids[draft.unique] = draft.same_as or draft.id
    end
    rank_of[draft.id] = rank_of[draft.id] or i
  end
  for i, draft in ipairs(drafts) do
    if draft.depends_on and not draft.same_as then
      for position, parent in ipairs(read_many('HMGET', key.places, draft.depends_on)) do
        local id = draft.depends_on[position]
        if (rank_of[id] or i) < i and not drafts[rank_of[id]].is_refused then
          draft.depends_on[position] = drafts[rank_of[id]].same_as or id
        elseif not parent then
          refuse(i, 'unknown_parent', id)
          break
        end
      end
    end
  end
  if #refusals == 0 and not has_room_for_queues(drafts) then
    for i, draft in ipairs(drafts) do
      if call('SISMEMBER', key.queues, draft.queue) == 0 then refuse(i, 'too_many_queues') end
    end
  end
  return refusals
end

local function new_task(draft)
  local task = {
    id = draft.id, state = 'new', stamp = '-', queue = draft.queue, type = draft.type,
    retries = draft.retries or '-', size = #draft.body, created = NOW_TEXT, run = false,
    extra = NO_EXTRA, body = draft.body, position = draft.position, changed = false,
  }
  loaded[task.id] = task
  touch(task)
  later('HSET', key.bodies, task.id, task.body)
  return task
end

local function apply_options(task, draft)
  if draft.run_at or draft.delay then set_extra(task, 'due', draft.run_at or due_after(draft.delay)) end
  if draft.fingerprint then set_extra(task, 'fingerprint', draft.fingerprint) end
  if draft.unique then
    set_extra(task, 'unique', draft.unique)
    call('HSET', key.unique, draft.unique, task.id)
  end
end

-- The drafts must have passed check_drafts, and parents must come before their dependents.
local function create_tasks(drafts)
  local last_queue
  for _, draft in ipairs(drafts) do
    if not draft.same_as then
      if draft.queue ~= last_queue then
        last_queue = draft.queue
        later('SADD', key.queues, last_queue)
      end
      local task = new_task(draft)
      apply_options(task, draft)
      if draft.depends_on then
        set_extra(task, 'parents', #draft.depends_on)
        later_for_each(draft.depends_on, 'RPUSH', family.parents .. task.id)
        block_on_parents(task)
      else
        push_when_due(task, 'scheduled')
      end
    end
  end
end
