-- Whether the claiming worker may start a task now, and where the task waits if not.
--! use dependencies limits

local FEW_PARENTS, FEW_BYTES = 20, 64 * 1024

local demand, run = nil, nil
local wanted, passed_over, unfinished, bare_queue = 0, 0, false, nil
local claimed, rated, popped_ids, full_from_start = {}, {}, {}, {}

local function has_budget()
  return passed_over < STEP_TASKS and (bytes_handled < STEP_BYTES or #claimed + passed_over == 0)
end

-- How this worker treats a type: its pool (none if the type is for another worker), its limit and
-- its lane. `*` is registered by the workers that have a fallback.
local function route_for(task_type, source)
  local route = source.routes[task_type]
  if route then return route end
  local pool, is_registered = demand.pools[task_type], true
  if not pool then
    source.registered = source.registered or set_of(call('HKEYS', family.handlers .. source.name))
    is_registered = source.registered[task_type]
    local is_ours = not is_registered and (demand.has_fallback or not source.registered['*'])
    pool = is_ours and demand.fallback_pool
  end
  route = {pool = pool, limit = pool and limit_on(task_type, demand.limits[task_type]),
           lane = is_registered and task_type or '*'}
  source.routes[task_type] = route
  return route
end

local function is_suspect(task)
  return (task.extra.crashes or 0) >= demand.suspect_crashes
end

local function can_run(task, route)
  return route.pool and demand.room[route.pool] > 0 and (demand.takes_suspect or not is_suspect(task))
end

-- The lane that the task would wait in, and when its limit (if it has one) next opens.
local function home_of(task, route)
  if not route.limit then return 'type:' .. (is_suspect(task) and '!' or '') .. route.lane end
  local bucket = bucket_of(task, route.limit)
  return bucket, limit_opens_at(bucket, route.limit)
end

local function count_claim(entry, pool)
  claimed[#claimed + 1] = entry
  demand.room[pool], wanted = demand.room[pool] - 1, wanted - 1
end

-- The results of a few parents come with the task, which spares its worker a round trip.
local function with_parent_results(task, entry)
  local count = task.extra.parents
  local results = count and count <= FEW_PARENTS and not step_is_full() and
    parent_results(task.id, 0, count, FEW_BYTES)
  if not results or #results < count then return entry end
  return '{"parent_results":[' .. table.concat(results, ',') .. '],' .. string.sub(entry, 2)
end

local function take(task, route, home, entry)
  count_claim(with_parent_results(task, entry or entry_for(task)), route.pool)
  if is_suspect(task) then demand.takes_suspect = false end
  move(task, 'active', run)
  if route.limit then charge_limit(task, home, route.limit, demand.start_within) end
  if task.extra.booked then rated[#rated + 1] = #claimed - 1 end
end

local function set_aside(task, lane_name)
  passed_over, unfinished = passed_over + 1, true
  return park(task, lane_name)
end
