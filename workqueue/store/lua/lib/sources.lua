-- Taking from one queue: its lanes and its list. A source is the queue with a claim's place in it.
--! use admission

local LANES_PER_STEP = 100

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

-- Tasks in type lanes are older than the list's, so they go first. Limit lanes take turns with
-- both, so that neither one tenant's backlog nor the rest can keep every thread to itself.
local function take_from(source, most)
  if not source.has_lanes then return take_from_list(source, most) end
  if source.turn % 2 == 0 and take_from_lanes(source, 'limit') then return true end
  return take_from_lanes(source, 'type') or take_from_list(source, 1) or take_from_lanes(source, 'limit')
end
