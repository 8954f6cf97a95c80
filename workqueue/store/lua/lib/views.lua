-- Reading tasks whole.
--! use dependencies liveness

local LINK_COST = 200   -- in bytes handled

local function add_links(view, task, most)
  if most == 0 then return end
  if task.extra.parents then
    local ids = call('LRANGE', family.parents .. task.id, 0, most - 1)
    for i = 1, #ids do ids[i] = id_in(ids[i]) end
    view.parents = #ids > 0 and ids or nil
    if task.state == 'blocked' and call('EXISTS', key.failed) == 1 then
      for i, failed_at in ipairs(read_many('ZMSCORE', key.failed, ids)) do
        if failed_at then view.failed_parent = ids[i] end
      end
    end
    bytes_handled = bytes_handled + #ids * LINK_COST
  end
  if not task.extra.pinned then return end
  for i, edge in ipairs(edges_from(reference_to(task), math.min(most, 100))) do
    view.dependents = view.dependents or {}
    view.dependents[i] = child_on(edge)
  end
end

-- The queues that live workers serve, and the retries of the types that they register.
local function survey_fleet()
  local fleet = {queues = {}, retries = {}}
  for _, worker in ipairs(live_workers()) do
    local profile = cjson.decode(worker.profile)
    for _, queue in ipairs(profile.queues) do fleet.queues[queue] = true end
    for task_type, retries in pairs(profile.retries) do fleet.retries[task_type] = retries end
  end
  return fleet
end

local function view_of(task)
  local extra, run = task.extra, task.run or NO_EXTRA
  return {
    id = task.id, state = task.state, queue = task.queue, worker = run.worker,
    retries = tonumber(extra.left or task.retries), created = tonumber(task.created),
    started = tonumber(run.started or ''), ended = tonumber(run.ended or ''), due = extra.due,
    attempts = extra.attempts, cancel = extra.cancel, reason = extra.reason, lane = extra.lane,
    waits = extra.waits,
  }
end

-- Returns the fields `tasks` and `reached` (how many ids this step covered), and for each task
-- its body, result, attempts and progress. It names up to `links` parents and dependents.
local function describe(ids, links)
  local views, blobs, reached, fleet = {}, {}, 0, nil
  bytes_handled = 0
  for _, task in ipairs(load_tasks(ids)) do
    if step_is_full() then break end
    reached = reached + 1
    if task then
      local view = view_of(task)
      if task.state == 'pending' or not view.retries then fleet = fleet or survey_fleet() end
      view.retries = view.retries or fleet.retries[task.type]
      if task.state == 'pending' then
        view.is_served = fleet.queues[task.queue]
        view.is_paused = call('SISMEMBER', key.paused, task.queue) == 1
      end
      add_links(view, task, links)
      views[#views + 1] = view
      blobs[#blobs + 1] = body_of(task)
      for _, source in ipairs({key.results, key.attempts, key.progress}) do
        local blob = call('HGET', source, task.id) or ''
        blobs[#blobs + 1], bytes_handled = blob, bytes_handled + #blob
      end
    end
  end
  return {reached = reached, tasks = views}, blobs
end
