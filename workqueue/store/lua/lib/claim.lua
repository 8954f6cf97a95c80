-- Taking tasks for one worker: from its queues, by weight.
--
-- A demand has: token; room (pool -> how many tasks it can take); queues (name, weight, and any
-- pass and turn that the last claim returned); fallback_pool; start_within (see limits.lua);
-- suspect_crashes; and maybe pools (type -> pool), limits (type -> limit), has_fallback, strict
-- and takes_suspect.
--! use sources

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
      queue.pass, queue.turn = queue.pass or 0, queue.turn or 0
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
  save_slots()

  local outcome, leftovers = {queues = {}, bare = bare_queue, rated = rated}, {}
  if #sources == 0 and not unfinished then
    outcome.unfilled = {room = demand.room, takes_suspect = demand.takes_suspect}
  end
  for i, queue in ipairs(demand.queues) do
    drop_head(queue.name, queue.popped or 0)
    if queue.is_empty or (queue.popped and call('EXISTS', queue_key(queue.name)) == 0) then
      queues_to_ring[queue.name] = nil
      table.insert(leftovers, family.bell .. queue.name)
      table.insert(leftovers, family.stale .. queue.name)
    elseif queue.popped then
      queues_to_ring[queue.name] = true
    end
    if queue.has_lanes or passed_over > 0 then outcome.due = earlier(outcome.due, next_opening(queue.name)) end
    -- An idle queue banks no credit, and once all are idle none owes anything.
    if not outcome.unfilled then
      outcome.queues[i] = {name = queue.name, weight = queue.weight, turn = queue.turn and queue.turn % 2,
                           pass = math.max((queue.pass or 0) - reached, 0)}
    end
  end
  if #leftovers > 0 then call('DEL', unpack(leftovers)) end
  flush_writes()
  return outcome, claimed
end
