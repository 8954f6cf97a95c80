-- Taking tasks for one worker: from the lanes and the lists of its queues, by weight.
--
-- A demand has: token; room (pool -> how many tasks it can take); queues (name, weight, and the
-- pass and turn that the last claim returned); and maybe pools (type -> pool), limits (type ->
-- limit), fallback (its pool), strict and takes_suspect.
--! use history limits

local SUSPECT_CRASHES = 2
local LANES_PER_STEP = 100

local function claim_tasks(worker, demand)
  local room, pools, declared_limits = demand.room, demand.pools or {}, demand.limits or {}
  local takes_suspect = demand.takes_suspect
  local wanted, full_from_start = 0, {}
  for pool, count in pairs(room) do
    wanted = wanted + count
    full_from_start[pool] = count == 0
  end
  local claimed, passed_over, unfinished, bare_queue = {}, 0, false, nil

  -- Nil when the task is for another worker. `*` is registered by workers with a fallback.
  local function pool_for(task, source)
    if pools[task.type] then return pools[task.type] end
    source.registered = source.registered or set_of(call('HKEYS', family.handlers .. source.name))
    if source.registered[task.type] or (source.registered['*'] and not demand.fallback) then return nil end
    return demand.fallback or 'thread'
  end

  local function is_suspect(task)
    return (task.extra.crashes or 0) >= SUSPECT_CRASHES
  end

  local function can_run(task, pool)
    return pool and room[pool] > 0 and (takes_suspect or not is_suspect(task))
  end

  local function type_lane(task, source)
    local is_registered = pools[task.type] or source.registered[task.type]
    return 'type:' .. (is_suspect(task) and '!' or '') .. (is_registered and task.type or '*')
  end

  local function take(task, pool, entry, bucket, limit)
    claimed[#claimed + 1] = entry or entry_for(task)
    if task.extra.crashes and is_suspect(task) then takes_suspect = false end
    room[pool], wanted = room[pool] - 1, wanted - 1
    activate(task, worker, demand.token)
    if limit then charge_limit(task, bucket, limit) end
    return true
  end

  local function set_aside(task, lane_name)
    passed_over, unfinished = passed_over + 1, true
    return park(task, lane_name)
  end

  local function has_budget()
    return passed_over < STEP_TASKS and (bytes_handled < STEP_BYTES or #claimed + passed_over == 0)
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
    lane.look_at = digits(NOW_MICROS)   -- to the back of the line, so that lanes take turns
    while has_budget() do
      local task = head_of(lane)
      if not task then return false end
      local pool = pool_for(task, source)
      if not pool and lane.kind == 'limit' then return false end
      local limit = pool and limit_on(task.type, declared_limits[task.type])
      local home = limit and bucket_of(task, limit) or type_lane(task, source)
      if home == lane.name then
        local opens_at = limit and limit_opens_at(home, limit)
        if opens_at then lane.look_at = opens_at end
        if opens_at or not can_run(task, pool) then return false end
        lane.at = lane.at + 1
        return take(task, pool, nil, home, limit)
      end
      lane.at = lane.at + 1
      set_aside(task, home)
    end
  end

  local function take_from_lanes(source, kind)
    local ready = source.ready[kind]
    if not ready then
      ready = call('ZRANGEBYSCORE', lanes_key(kind, source.name), '-inf', digits(NOW_MICROS),
        'LIMIT', 0, LANES_PER_STEP)
      ready.at, source.ready[kind] = 1, ready
    end
    while ready[ready.at] and has_budget() do
      local lane = open_lane(source.name, ready[ready.at])
      if take_from_lane(source, lane) then return true end
      ready.at = ready.at + 1
      -- More lanes may be ready than one step looks at.
      local has_cleared = lane.size == 0 or lane.look_at ~= digits(NOW_MICROS)
      if #ready == LANES_PER_STEP and has_cleared then unfinished = true end
    end
  end

  local function take_from_list(source)
    while not source.list_is_done do
      if source.at > #source.entries then
        if not has_budget() then return false end
        source.entries, source.meanings = read_entries(source.name, source.popped, wanted + passed_over)
        source.at = 1
        if #source.entries == 0 then
          source.list_is_done, source.is_empty = true, true
          return false
        end
      end
      local entry, task = source.entries[source.at], source.meanings[source.at]
      local pool, limit
      if task == 'bare' then
        source.list_is_done, bare_queue, unfinished = true, source.name, true
        return false
      elseif task ~= 'stale' then
        pool = pool_for(task, source)
        limit = pool and limit_on(task.type, declared_limits[task.type])
        if pool and room[pool] == 0 and not limit and not full_from_start[pool] then
          -- This call filled the pool. The next shows whether the task must be got past.
          source.list_is_done, unfinished = true, true
          return false
        end
      end
      source.at, source.popped = source.at + 1, source.popped + 1

      if task == 'stale' or task.popped then
        forget_stale(source.name, entry)
        passed_over = passed_over + 1
      else
        task.popped = true
        if limit then
          local bucket = bucket_of(task, limit)
          local opens_at = limit_opens_at(bucket, limit)
          if not opens_at and can_run(task, pool) and open_lane(source.name, bucket).size == 0 then
            return take(task, pool, entry, bucket, limit)
          end
          local lane = set_aside(task, bucket)
          lane.look_at = opens_at or lane.look_at
        elseif can_run(task, pool) then
          return take(task, pool, entry)
        else
          set_aside(task, type_lane(task, source))
        end
      end
    end
  end

  -- Tasks in type lanes are older than the list's, so they go first. Limit lanes take turns with
  -- the list, or one tenant's backlog could keep every thread to itself.
  local function take_from(source)
    if not source.has_lanes then return take_from_list(source) end
    if take_from_lanes(source, 'type') then return true end
    if source.turn % 2 == 0 then return take_from_lanes(source, 'limit') or take_from_list(source) end
    return take_from_list(source) or take_from_lanes(source, 'limit')
  end

  local paused, sources = set_of(call('SMEMBERS', key.paused)), {}
  for _, source in ipairs(demand.queues) do
    if not paused[source.name] and call('EXISTS', queue_key(source.name), family.parked .. source.name) > 0 then
      source.has_lanes = call('EXISTS', family.parked .. source.name) == 1
      source.entries, source.at, source.popped, source.ready = {}, 1, 0, {}
      sources[#sources + 1] = source
    elseif not paused[source.name] then
      source.is_empty = true
    end
  end

  -- Stride scheduling: the queue with the lowest pass is next, and pays 1 / weight for a task.
  local virtual_time = 0
  while wanted > 0 and #sources > 0 do
    local best = 1
    if not demand.strict then
      for i = 2, #sources do
        if sources[i].pass < sources[best].pass then best = i end
      end
    end
    local source = sources[best]
    if take_from(source) then
      virtual_time = source.pass
      source.pass, source.turn = source.pass + 1 / source.weight, source.turn + 1
    elseif has_budget() and (source.is_empty or not demand.strict) and bare_queue ~= source.name then
      table.remove(sources, best)
    else
      break
    end
  end

  commit()
  local outcome = {queues = {}, bare = bare_queue}
  if #sources == 0 and not unfinished then outcome.unfilled = {room = room, takes_suspect = takes_suspect} end
  for i, source in ipairs(demand.queues) do
    drop_head(source.name, source.popped or 0)
    if source.is_empty or (source.popped and call('EXISTS', queue_key(source.name)) == 0) then
      queues_to_ring[source.name] = nil
      call('DEL', family.bell .. source.name)
    elseif source.popped then
      queues_to_ring[source.name] = true
    end
    if source.has_lanes or passed_over > 0 then
      local opens = call('ZRANGEBYSCORE', lanes_key('limit', source.name), '(' .. digits(NOW_MICROS),
        '(inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
      outcome.due = earlier(outcome.due, opens and math.ceil(opens / 1000))
    end
    -- An idle queue banks no credit.
    outcome.queues[i] = {name = source.name, weight = source.weight, turn = source.turn % 2,
                         pass = math.max(source.pass - virtual_time, 0)}
  end
  flush_writes()
  return outcome, claimed
end
