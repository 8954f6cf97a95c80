-- Whether the fetching worker may start a task now, and where the task waits if not.
local dependencies = require('lib.dependencies')
local entries = require('lib.entries')
local handlers = require('lib.handlers')
local limits = require('lib.limits')
local states = require('lib.states')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local admission = {}

local FEW_PARENTS, FEW_BYTES = 20, 64 * 1024

function admission.has_budget(ctx)
  local fetch = ctx.fetch
  return fetch.passed_over < util.STEP_TASKS and (not ctx:step_is_full() or #fetch.claimed + fetch.passed_over == 0)
end

-- How this worker treats a type: its pool and its limit; or, if the type is not for this worker,
-- when it may be for any.
function admission.route_for(ctx, task_type)
  local fetch = ctx.fetch
  if not fetch.routes[task_type] then
    local pool = fetch.pools[task_type] or
      handlers.falls_back(ctx, task_type, fetch.has_fallback) and fetch.fallback_pool
    fetch.routes[task_type] = pool and {pool = pool, limit = limits.on_type(ctx, task_type, fetch.limits[task_type])} or
      {opens_at = handlers.opens_at(ctx, task_type)}
  end
  return fetch.routes[task_type]
end

function admission.can_run(ctx, task, route)
  local allowed, own = ctx.fetch.cohort, task.extra.cohort
  return route.pool and ctx.fetch.room[route.pool] > 0 and (not allowed or not own or allowed == own)
end

-- The wait set that the task would wait in, and when that next opens, unless it is open now.
function admission.wait_set_for(ctx, task, route)
  if not route.limit then
    return 'type:' .. (task.extra.cohort and task.extra.cohort .. ':' or '') .. task.type, route.opens_at
  end
  local bucket = limits.bucket_of(ctx, task, route.limit)
  return bucket, limits.opens_at(ctx, bucket, route.limit)
end

function admission.count_claim(fetch, entry, pool)
  fetch.claimed[#fetch.claimed + 1] = entry
  fetch.room[pool], fetch.wanted = fetch.room[pool] - 1, fetch.wanted - 1
end

-- The results of a few parents come with the task, which spares its worker a round trip.
local function with_parent_results(ctx, task, entry)
  local count = task.extra.parents
  local results = count and count <= FEW_PARENTS and not ctx:step_is_full() and
    dependencies.parent_results(ctx, task.id, 0, count, FEW_BYTES)
  if not results or #results < count then return entry end
  return '{"parent_results":[' .. table.concat(results, ',') .. '],' .. string.sub(entry, 2)
end

function admission.claim(ctx, task, route, bucket, entry)
  local fetch = ctx.fetch
  -- A crash may have been forgiven since the entry was written.
  if not entry or task.extra.revoked then entry = entries.of(ctx, task) end
  admission.count_claim(fetch, with_parent_results(ctx, task, entry), route.pool)
  fetch.cohort = fetch.cohort or task.extra.cohort
  states.move(ctx, task, 'active', fetch.lease)
  if route.limit then limits.charge(ctx, task, bucket, route.limit) end
  if task.extra.booked then fetch.rated[#fetch.rated + 1] = #fetch.claimed - 1 end
end

function admission.hold_back(ctx, task, wait_set_name)
  ctx.fetch.passed_over, ctx.fetch.is_unfinished = ctx.fetch.passed_over + 1, true
  return wait_sets.add(ctx, task, wait_set_name)
end

return admission
