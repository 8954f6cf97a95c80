-- Taking tasks for one worker: from the lanes and the lists of its queues, by weight.
--
-- A demand has: token; room (pool -> how many tasks it can take); queues (name, weight, and the
-- pass and turn that the last claim returned); fallback_pool; and maybe pools (type -> pool),
-- limits (type -> limit), has_fallback, strict and takes_suspect.
--! use history limits

local SUSPECT_CRASHES = 2
local LANES_PER_STEP = 100

local demand, run
local wanted, passed_over, unfinished, bare_queue = 0, 0, false, nil
local claimed, popped_ids, full_from_start = {}, {}, {}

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
  return (task.extra.crashes or 0) >= SUSPECT_CRASHES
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

local function take(task, route, home, entry)
  count_claim(entry or entry_for(task), route.pool)
  if is_suspect(task) then demand.takes_suspect = false end
  move(task, 'active', run)
  if route.limit then charge_limit(task, home, route.limit) end
end

local function set_aside(task, lane_name)
  passed_over, unfinished = passed_over + 1, true
  return park(task, lane_name)
end

local function head_of(lane)
  if not lane.tasks or lane.at > #lane.tasks then
    lane.read = (lane.read or 0) + (lane.tasks and #lane.tasks or 0)
    local ids = call('ZRANGE', lane.key, lane.read, lane.read + math.min(lane.read, READ_CHUNK))
    lane.tasks, lane.at = load_indexed(lane.key, ids), 1
    lane.size = lane.size - (#ids - #lane.tasks)
  end
  return lane.tasks[lane.at]
end

local function take_from_lane(source, lane)
  lane.look_at = NOW_MICROS_TEXT   -- to the back of the line, so that lanes take turns
  while has_budget() do
    local task = head_of(lane)
    if not task then return false end
    local route = route_for(task.type, source)
    if not route.pool and lane.kind == 'limit' then return false end
    local home, opens_at = home_of(task, route)
    if home == lane.name then
      lane.look_at = opens_at or lane.look_at
      if opens_at or not can_run(task, route) then return false end
      lane.at = lane.at + 1
      take(task, route, home)
      return true
    end
    lane.at = lane.at + 1
    set_aside(task, home)
  end
end

local function take_from_lanes(source, kind)
  local ready = source.ready[kind]
  if not ready then
    ready = call('ZRANGEBYSCORE', lanes_key(kind, source.name), '-inf', NOW_MICROS_TEXT,
      'LIMIT', 0, LANES_PER_STEP)
    ready.at, source.ready[kind] = 1, ready
  end
  while ready[ready.at] and has_budget() do
    local lane = open_lane(source.name, ready[ready.at])
    if take_from_lane(source, lane) then return true end
    ready.at = ready.at + 1
    -- More lanes may be ready than one step looks at.
    local has_cleared = lane.size == 0 or lane.look_at ~= NOW_MICROS_TEXT
    if #ready == LANES_PER_STEP and has_cleared then unfinished = true end
  end
end

local function take_or_set_aside(task, route, entry)
  task.popped = true
  local home, opens_at = home_of(task, route)
  local is_behind_others = route.limit and open_lane(task.queue, home).size > 0
  if not opens_at and not is_behind_others and can_run(task, route) then
    return take(task, route, home, entry)
  end
  local lane = set_aside(task, home)
  lane.look_at = opens_at or lane.look_at
end

local function take_from_list(source, most)
  local goal, room, routes, crowd_ids = #claimed + most, demand.room, source.routes, source.ids
  local entries, ids, kinds, marked, at = unpack(source.chunk)
  while not source.list_is_done and #claimed < goal do
    if at > #entries then
      if not has_budget() then break end
      entries, ids, kinds, marked = read_entries(source.name, source.popped, wanted + passed_over)
      at = 1
    end
    local id, kind = ids[at], kinds[at]
    local route = routes[kind] or type(kind) == 'string' and route_for(kind, source)
    local free = route and not route.limit and room[route.pool]
    if not id then
      source.list_is_done, source.is_empty = true, true
    elseif kind == BARE or (route and popped_ids[id]) then
      source.list_is_done, bare_queue, unfinished = true, source.name, true
    elseif free == 0 and not full_from_start[route.pool] then
      -- This call filled the pool. The next shows whether the task must be got past.
      source.list_is_done, unfinished = true, true
    else
      if kind == STALE then
        forget_stale(source.name, entries[at])
        passed_over = passed_over + 1
      elseif free and free > 0 and not marked[at] then
        popped_ids[id], crowd_ids[#crowd_ids + 1] = true, id
        count_claim(entries[at], route.pool)
      else
        popped_ids[id] = true
        take_or_set_aside(load_task(id), route, entries[at])
      end
      at, source.popped = at + 1, source.popped + 1
    end
  end
  source.chunk = {entries, ids, kinds, marked, at}
  return #claimed > goal - most
end

-- Tasks in type lanes are older than the list's, so they go first. Limit lanes take turns with the
-- list, or one tenant's backlog could keep every thread to itself.
local function take_from(source, most)
  if not source.has_lanes then return take_from_list(source, most) end
  if take_from_lanes(source, 'type') then return true end
  if source.turn % 2 == 0 then return take_from_lanes(source, 'limit') or take_from_list(source, 1) end
  return take_from_list(source, 1) or take_from_lanes(source, 'limit')
end

local function open_sources()
  local paused, sources = set_of(call('SMEMBERS', key.paused)), {}
  for _, queue in ipairs(demand.queues) do
    local parked = family.parked .. queue.name
    if paused[queue.name] then
      -- left alone
    elseif call('EXISTS', queue_key(queue.name), parked) == 0 then
      queue.is_empty = true
    else
      queue.has_lanes, queue.ready, queue.routes = call('EXISTS', parked) == 1, {}, {}
      queue.chunk, queue.popped, queue.ids = {{}, {}, {}, {}, 1}, 0, {}
      sources[#sources + 1] = queue
    end
  end
  return sources
end

-- Stride scheduling: the queue with the lowest pass is next, and pays 1 / weight for a task.
-- Returns the pass that it has reached. Queues that run dry leave `sources`.
local function share_out(sources)
  local reached = 0
  while wanted > 0 and #sources > 0 do
    local best, most = 1, wanted
    if #sources > 1 and not demand.strict then
      for i = 2, #sources do
        if sources[i].pass < sources[best].pass then best = i end
      end
      most = math.ceil(wanted / 16)
    end
    local source, before = sources[best], #claimed
    if take_from(source, most) then
      reached = source.pass
      source.pass, source.turn = source.pass + (#claimed - before) / source.weight, source.turn + 1
    elseif has_budget() and (source.is_empty or not demand.strict) and bare_queue ~= source.name then
      table.remove(sources, best)
    else
      break
    end
  end
  return reached
end

local function next_opening(queue)
  local opens = call('ZRANGEBYSCORE', lanes_key('limit', queue), '(' .. NOW_MICROS_TEXT, '(inf',
    'WITHSCORES', 'LIMIT', 0, 1)[2]
  return opens and math.ceil(opens / 1000)
end

local function claim_tasks(worker, given)
  demand, run = given, new_run(worker, given.token, NOW_TEXT, '-', '-')
  demand.pools, demand.limits = demand.pools or {}, demand.limits or {}
  for pool, count in pairs(demand.room) do
    wanted, full_from_start[pool] = wanted + count, count == 0
  end
  local sources = open_sources()
  local reached = share_out(sources)
  for _, queue in ipairs(demand.queues) do
    if queue.ids and #queue.ids > 0 then
      move_crowd({state = 'pending', queue = queue.name, ids = queue.ids}, 'active', run)
    end
  end
  commit()

  local outcome, quiet_bells = {queues = {}, bare = bare_queue}, {}
  if #sources == 0 and not unfinished then
    outcome.unfilled = {room = demand.room, takes_suspect = demand.takes_suspect}
  end
  for i, queue in ipairs(demand.queues) do
    drop_head(queue.name, queue.popped or 0)
    if queue.is_empty or (queue.popped and call('EXISTS', queue_key(queue.name)) == 0) then
      queues_to_ring[queue.name], quiet_bells[#quiet_bells + 1] = nil, family.bell .. queue.name
    elseif queue.popped then
      queues_to_ring[queue.name] = true
    end
    if queue.has_lanes or passed_over > 0 then outcome.due = earlier(outcome.due, next_opening(queue.name)) end
    -- An idle queue banks no credit.
    outcome.queues[i] = {name = queue.name, weight = queue.weight, turn = queue.turn % 2,
                         pass = math.max(queue.pass - reached, 0)}
  end
  if #quiet_bells > 0 then call('DEL', unpack(quiet_bells)) end
  flush_writes()
  return outcome, claimed
end
