-- Whether the fetching worker may start a task now, and where the task waits if not.
local deadlines = require('lib.deadlines')
local dependencies = require('lib.dependencies')
local endings = require('lib.endings')
local entries = require('lib.entries')
local handlers = require('lib.handlers')
local limits = require('lib.limits')
local rules = require('lib.rules')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local admission = {}

local FEW_PARENTS, FEW_BYTES = 20, 64 * 1024

function admission.has_budget(ctx)
  local fetch = ctx.fetch
  return fetch.passed_over < util.STEP_TASKS and (not ctx:step_is_full() or #fetch.claimed + fetch.passed_over == 0)
end

-- How this worker treats a type: its rule and its pool; or, if the type is not for this worker,
-- when it may be for any.
function admission.route_for(ctx, task_type)
  local fetch = ctx.fetch
  if not fetch.routes[task_type] then
    local pool = fetch.pools[task_type]
    local route = fetch.has_rules and rules.of(ctx, task_type, pool and (fetch.rules[task_type] or {})) or {}
    route.pool = pool or handlers.falls_back(ctx, task_type, fetch.has_fallback) and fetch.fallback_pool or nil
    route.opens_at = not route.pool and handlers.opens_at(ctx, task_type) or nil
    fetch.routes[task_type] = route
  end
  return fetch.routes[task_type]
end

function admission.can_run(ctx, task, route)
  local allowed, own = ctx.fetch.cohort, task.extra.cohort
  return route.pool and ctx.fetch.room[route.pool] > 0 and (not allowed or not own or allowed == own)
end

function admission.pass_over(ctx)
  ctx.fetch.passed_over, ctx.fetch.is_unfinished = ctx.fetch.passed_over + 1, true
end

-- For a pending task whose enqueuer did not know that its type expires.
function admission.start_deadline(ctx, task, route)
  if route.expires then deadlines.start(ctx, task, math.floor(task.ready_at / 1000), route.expires) end
end

-- Ends the task, and returns true, if it is too late to start it.
function admission.expires_now(ctx, task, route)
  admission.start_deadline(ctx, task, route)
  if not deadlines.has_passed(ctx, task) then return false end
  endings.expire(ctx, task)
  admission.pass_over(ctx)
  return true
end

function admission.count_claim(fetch, entry, pool)
  fetch.claimed[#fetch.claimed + 1] = entry
  fetch.room[pool], fetch.wanted = fetch.room[pool] - 1, fetch.wanted - 1
end

-- The results of a few parents come with the task, which spares its worker a round trip.
local function with_parent_results(ctx, task, entry)
  local count = not task.extra.allow_failure and task.extra.parents
  local results = count and count <= FEW_PARENTS and not ctx:step_is_full() and
    dependencies.parent_results(ctx, task, 0, count, FEW_BYTES)
  if not results or #results < count then return entry end
  return '{"parent_results":[' .. table.concat(results, ',') .. '],' .. string.sub(entry, 2)
end

function admission.claim(ctx, task, route, its_buckets, entry)
  local fetch, deadline = ctx.fetch, deadlines.of(task)
  -- A crash may have been forgiven since the entry was written, or its body replaced.
  if not entry or task.extra.revoked or task.extra.replaced then entry = entries.of(ctx, task) end
  tasks.set(ctx, task, 'replaced', nil)
  admission.count_claim(fetch, with_parent_results(ctx, task, entry), route.pool)
  fetch.cohort = fetch.cohort or task.extra.cohort
  states.move(ctx, task, 'active', fetch.lease)
  if task.extra.turn and not (its_buckets and its_buckets[1].limit.ordered) then limits.give_up_turn(ctx, task) end
  if its_buckets then limits.charge(ctx, task, its_buckets, route.suffix) end
  if task.extra.booked then fetch.rated[#fetch.rated + 1] = #fetch.claimed - 1 end
  if deadline and deadline < ctx.now + limits.LATEST_START then
    table.insert(fetch.expiring, {#fetch.claimed - 1, deadline})
  end
end

-- For a task that has left its list, or is in the wrong wait set. A turn goes with it if it can.
function admission.hold_back(ctx, task, wait_set_name, is_ordered)
  local keeps_turn = is_ordered and task.extra.turn and ctx:call('HEXISTS', ctx.keys.turns, wait_set_name) == 0
  admission.pass_over(ctx)
  limits.give_up_turn(ctx, task)
  if keeps_turn then
    limits.take_turn(ctx, task, wait_set_name)
    wait_sets.open(ctx, task.queue, wait_set_name).look_at = ctx.now_micros_text
  end
  -- It may go back to its list one day, and must not look like a stale entry that it left there.
  if task.extra.lane then task.ready_at = util.digits(task.ready_at + 1) end
  return wait_sets.add(ctx, task, wait_set_name)
end

return admission
