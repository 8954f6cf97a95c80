-- Keeping the history within its ages and budgets. What matters least goes first.
-- Each local trim_ function does one step, and returns true if there may be more to do.
local dependencies = require('lib.dependencies')
local failures = require('lib.failures')
local format = require('lib.format')
local history = require('lib.history')
local references = require('lib.references')
local results = require('lib.results')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')

local trimming = {}

local FATE = 'failed and is no longer kept'
local UNREAD_AGE = 10 * 60 * 1000
-- Results never crowd out the newest tasks that have none, which callers may still ask about.
local SHARE_WITHOUT_RESULT = 1 / 8
local MOST = 2 * util.STEP_TASKS
local GROUP_COST = 4   -- in tasks

-- The `most` oldest tasks of each index, in batches, oldest first.
local function oldest_batches(ctx, indexes, most, ended_by)
  local batches = {}
  for _, name in ipairs(indexes) do
    local ids = ctx:call('ZRANGEBYSCORE', ctx.keys[name], '-inf', ended_by or 'inf', 'LIMIT', 0, most)
    local found, vanished = tasks.batches(ctx, ids)
    for _, batch in ipairs(found) do batches[#batches + 1] = batch end
    if #vanished > 0 then
      ctx:write_each('ZREM', ctx.keys[name], vanished)
      history.erase(ctx, vanished)
    end
  end
  table.sort(batches, function(a, b) return a.lease.ended < b.lease.ended end)
  return batches
end

-- The oldest batches of these indexes, cut to what weighs `wanted`; and what they do weigh.
local function oldest_weighing(ctx, indexes, bytes, wanted)
  local count, total, chosen, weight = 0, 0, {}, 0
  for _, name in ipairs(indexes) do count, total = count + ctx:call('ZCARD', ctx.keys[name]), total + bytes[name] end
  local most = math.min(math.ceil(count * wanted / math.max(total, 1)), MOST)
  for _, batch in ipairs(oldest_batches(ctx, indexes, most)) do
    if weight >= wanted or most <= 0 then break end
    local needed = math.min(math.ceil((wanted - weight) / batch.lease.weight), most)
    for i = #batch.ids, needed + 1, -1 do batch.ids[i] = nil end
    chosen[#chosen + 1], weight, most = batch, weight + batch.lease.weight * #batch.ids, most - #batch.ids
  end
  return chosen, weight
end

-- Returns how many tasks that was.
local function forget(ctx, batches)
  local count = 0
  for _, batch in ipairs(batches) do
    if batch.mark == format.ALONE then
      for _, task in ipairs(tasks.load_many(ctx, batch.ids)) do
        if ctx:step_is_full() then return count end
        history.purge(ctx, task, FATE)
        count = count + 1
      end
    else
      states.unindex(ctx, batch, batch.ids)
      history.erase(ctx, batch.ids)
      count = count + #batch.ids
    end
  end
  return count
end

local function trim_by_age(ctx, retention)
  local most = MOST
  for _, name in ipairs({'completed', 'canceled', 'with_result', 'unread', 'failed'}) do
    local age = retention[name == 'failed' and name or 'completed'].age
    most = most - forget(ctx, oldest_batches(ctx, {name}, most, ctx.now - age))
    if most == 0 then return true end
  end
end

-- These only lose their standing, and are then trimmed like any other result.
local function trim_unread(ctx, bytes, policy)
  local is_over_budget = bytes.completed + bytes.canceled + bytes.with_result + bytes.unread > policy.bytes
  local batches = {}
  if bytes.unread > policy.unread_bytes then
    batches = oldest_weighing(ctx, {'unread'}, bytes, bytes.unread - policy.unread_bytes)
  elseif bytes.unread > 0 and is_over_budget then
    batches = oldest_batches(ctx, {'unread'}, MOST, ctx.now - UNREAD_AGE)
  end
  for _, batch in ipairs(batches) do results.mark_batch_read(ctx, batch) end
  return #batches > 0
end

local function trim_completed(ctx, bytes, policy)
  local indexes, without_result = {'completed', 'canceled'}, bytes.completed + bytes.canceled
  local excess = without_result + bytes.with_result - policy.bytes
  if excess <= 0 then return false end
  local above_share = without_result - policy.bytes * SHARE_WITHOUT_RESULT
  if above_share <= 0 then indexes[#indexes + 1] = 'with_result' end
  local wanted = above_share > 0 and math.min(excess, above_share) or excess
  local batches, freed = oldest_weighing(ctx, indexes, bytes, wanted)
  ctx:add(ctx.keys.meta, 'trimmed:completed', forget(ctx, batches))
  return freed > 0 and freed < excess
end

-- A failed task that others depend on is spared instead, since forgetting it would cancel them.
local function forget_or_spare(ctx, task)
  if task.state == 'failed' and ctx:call('HEXISTS', ctx.keys.pins, references.to(task)) == 1 then
    failures.forget_holdings(ctx, task)
    failures.keep_as(ctx, task, 'spared')
  else
    ctx:add(ctx.keys.meta, task.state == 'failed' and 'trimmed:failed' or 'trimmed:completed', 1)
    history.purge(ctx, task, FATE)
  end
end

-- The member with the most bytes, those bytes, and by how much it leads.
local function largest_in(ctx, index)
  local top = ctx:call('ZREVRANGE', index, 0, 1, 'WITHSCORES')
  return top[1], tonumber(top[2] or 0), math.max((top[2] or 0) - (top[4] or 0), 1)
end

-- From the type's largest group, oldest first, up to `excess`. Returns how many tasks it took.
local function trim_type(ctx, task_type, excess)
  local group, bytes, lead = largest_in(ctx, ctx.keys.group_bytes .. task_type)
  if not group then
    ctx:write('ZREM', ctx.keys.type_bytes, task_type)
    return 0
  end
  local index, count = ctx.keys.trimmable .. group, 0
  excess = math.min(excess, lead)
  local most = math.min(math.ceil(ctx:call('ZCARD', index) * excess / bytes), util.STEP_TASKS)
  if most == 0 then ctx:write('ZREM', ctx.keys.group_bytes .. task_type, group) end
  for _, task in ipairs(tasks.load_indexed(ctx, index, ctx:call('ZRANGE', index, 0, most - 1))) do
    if excess <= 0 then break end
    excess, count = excess - task.lease.weight, count + 1
    forget_or_spare(ctx, task)
  end
  return count
end

-- It takes from whatever is largest: one type's failures, or the results that ended dependents hold.
local function trim_failed(ctx, policy)
  local taken = 0
  while taken < util.STEP_TASKS do
    local bytes = history.bytes(ctx)
    local excess = bytes.failed - bytes.spared + bytes.for_retries - policy.bytes
    if excess <= 0 then return false end
    local task_type, type_bytes, lead = largest_in(ctx, ctx.keys.type_bytes)
    if bytes.for_retries > type_bytes then
      local ids = ctx:call('ZRANGE', ctx.keys.holders, -1, -1)
      for _, task in ipairs(tasks.load_indexed(ctx, ctx.keys.holders, ids)) do forget_or_spare(ctx, task) end
      return #ids > 0   -- what that frees is known only once its parents are unpinned
    end
    if not task_type then return false end
    taken = taken + GROUP_COST + trim_type(ctx, task_type, math.min(excess, lead))
    states.commit(ctx)
  end
  return true
end

-- A task that is still being linked has not pinned its parents' results yet, so that goes first.
-- Returns true if a step was not enough for either.
function trimming.resolve_and_trim(ctx, retention)
  if dependencies.commit_and_resolve(ctx) then return true end
  ctx.bytes_handled = 0
  local has_more = trim_by_age(ctx, retention)
  states.commit(ctx)
  local bytes = history.bytes(ctx)
  has_more = trim_unread(ctx, bytes, retention.completed) or has_more
  has_more = trim_completed(ctx, bytes, retention.completed) or has_more
  states.commit(ctx)
  has_more = trim_failed(ctx, retention.failed) or has_more
  states.commit(ctx)
  return has_more or ctx:step_is_full() or ctx:exists(ctx.keys.dependency_work)
end

return trimming
