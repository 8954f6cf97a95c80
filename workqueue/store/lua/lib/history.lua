-- Forgetting tasks: on an operator's word, by age, or to stay within a budget of bytes.
local dependencies = require('lib.dependencies')
local endings = require('lib.endings')
local references = require('lib.references')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')
local watchers = require('lib.watchers')

local history = {}

local function erase(ctx, ids)
  local keys = ctx.keys
  for _, hash in ipairs({keys.statuses, keys.records, keys.bodies, keys.results}) do
    ctx:write_each('HDEL', hash, ids)
  end
end

-- `fate` is what the dependents of a task that has not completed are told.
function history.purge(ctx, task, fate)
  local keys = ctx.keys
  states.leave(ctx, task)
  if task.state ~= 'completed' then
    references.propagate(ctx, task, fate)
  elseif task.extra.pinned and ctx:call('HEXISTS', keys.pins, references.to(task)) == 1 then
    ctx:write('HSET', keys.pinned, references.to(task), ctx:call('HGET', keys.results, task.id) or 'null')
  end
  references.unpin_parents(ctx, task)
  endings.free_unique_key(ctx, task)
  watchers.notify(ctx, {task.id}, 'deleted')
  if task.extra.attempts then ctx:write('HDEL', keys.attempts, task.id) end
  if task.extra.progress then ctx:write('HDEL', keys.progress, task.id) end
  erase(ctx, {task.id})
  ctx.loaded[task.id] = false
end

local function oldest_batches(ctx, ended_states, most)
  local batches = {}
  for _, state in ipairs(ended_states) do
    local found, vanished = tasks.batches(ctx, ctx:call('ZRANGE', ctx.keys[state], 0, most - 1))
    for _, batch in ipairs(found) do batches[#batches + 1] = batch end
    ctx:write_each('ZREM', ctx.keys[state], vanished)
    erase(ctx, vanished)
  end
  table.sort(batches, function(a, b) return a.lease.ended < b.lease.ended end)
  return batches
end

-- Returns true if there may be more to trim.
local function trim(ctx, ended_states, policy)
  local cutoff, excess, kept, expired = ctx.now - policy.age, -policy.bytes, 0, 0
  for _, state in ipairs(ended_states) do
    local count = ctx:call('ZCARD', ctx.keys[state])
    if count > 0 then
      kept = kept + count
      expired = expired + ctx:call('ZCOUNT', ctx.keys[state], '-inf', cutoff)
      excess = excess + (ctx:call('HGET', ctx.keys.meta, 'bytes:' .. state) or 0)
    end
  end
  local over_budget = excess > 0 and math.ceil(kept * excess / (excess + policy.bytes)) or 0
  local most, trimmed = math.min(math.max(expired, over_budget), 2 * util.STEP_TASKS), 0
  if most == 0 then return false end

  for _, batch in ipairs(oldest_batches(ctx, ended_states, most)) do
    local ids, weight = batch.ids, tonumber(batch.lease.weight)
    local wanted = tonumber(batch.lease.ended) <= cutoff and #ids or math.ceil(excess / weight)
    for i = #ids, math.max(math.min(wanted, most - trimmed), 0) + 1, -1 do ids[i] = nil end
    if #ids == 0 then break end
    if batch.has_extra then
      for _, task in ipairs(tasks.load_many(ctx, ids)) do history.purge(ctx, task, 'failed and is no longer kept') end
    else
      states.unindex(ctx, batch, ids)
      erase(ctx, ids)
    end
    trimmed, excess = trimmed + #ids, excess - weight * #ids
  end
  states.commit(ctx)
  return excess > 0 or expired > trimmed
end

-- A task that is still being linked has not pinned its parents' results yet, so that goes first.
-- Returns true if there is more of either to do.
function history.resolve_and_trim(ctx, retention)
  if dependencies.commit_and_resolve(ctx) then return true end
  local more_done = trim(ctx, {'completed', 'canceled'}, retention.completed)
  local more_failed = trim(ctx, {'failed'}, retention.failed)
  return more_done or more_failed or ctx:exists(ctx.keys.dependency_work)
end

return history
