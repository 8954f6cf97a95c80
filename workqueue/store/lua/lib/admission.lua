-- Whether the fetching worker may start a task now, and where the task waits if not.
local dependencies = require('lib.dependencies')
local entries = require('lib.entries')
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

-- How this worker treats a type: its pool (none if the type is for another worker), its limit and
-- its wait set. `*` is registered by the workers that have a fallback.
function admission.route_for(ctx, task_type, source)
  if source.routes[task_type] then return source.routes[task_type] end
  local fetch = ctx.fetch
  local pool, is_registered = fetch.pools[task_type], true
  if not pool then
    source.registered = source.registered or util.set_of(ctx:call('HKEYS', ctx.keys.handlers .. source.name))
    is_registered = source.registered[task_type]
    pool = not is_registered and (fetch.has_fallback or not source.registered['*']) and fetch.fallback_pool
  end
  source.routes[task_type] = {pool = pool, limit = pool and limits.on_type(ctx, task_type, fetch.limits[task_type]),
                              wait_set = is_registered and task_type or '*'}
  return source.routes[task_type]
end

local function is_suspect(ctx, task)
  return (task.extra.crashes or 0) >= ctx.fetch.suspect_crashes
end

function admission.can_run(ctx, task, route)
  return route.pool and ctx.fetch.room[route.pool] > 0 and (ctx.fetch.takes_suspect or not is_suspect(ctx, task))
end

-- The wait set that the task would wait in, and when its limit (if it has one) next opens.
function admission.wait_set_for(ctx, task, route)
  if not route.limit then return 'type:' .. (is_suspect(ctx, task) and '!' or '') .. route.wait_set end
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
  admission.count_claim(fetch, with_parent_results(ctx, task, entry or entries.of(ctx, task)), route.pool)
  if is_suspect(ctx, task) then fetch.takes_suspect = false end
  states.move(ctx, task, 'active', fetch.lease)
  if route.limit then limits.charge(ctx, task, bucket, route.limit) end
  if task.extra.booked then fetch.rated[#fetch.rated + 1] = #fetch.claimed - 1 end
end

function admission.hold_back(ctx, task, wait_set_name)
  ctx.fetch.passed_over, ctx.fetch.is_unfinished = ctx.fetch.passed_over + 1, true
  return wait_sets.add(ctx, task, wait_set_name)
end

return admission
