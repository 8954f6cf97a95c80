-- Reading tasks whole.
local dependencies = require('lib.dependencies')
local fleet = require('lib.fleet')
local references = require('lib.references')
local tasks = require('lib.tasks')

local views = {}

local LINK_COST = 200   -- in bytes handled

local function add_links(ctx, view, task, most)
  if task.extra.parents then
    local ids = ctx:call('LRANGE', ctx.keys.parents .. task.id, 0, most - 1)
    for i = 1, #ids do ids[i] = references.id_in(ids[i]) end
    view.depends_on = #ids > 0 and ids or nil
    if task.state == 'blocked' and ctx:exists(ctx.keys.failed) then
      for i, failed_at in ipairs(ctx:read_many('ZMSCORE', ctx.keys.failed, ids)) do
        if failed_at then view.failed_parent = ids[i] end
      end
    end
    ctx.bytes_handled = ctx.bytes_handled + #ids * LINK_COST
  end
  if not task.extra.pinned then return end
  for i, edge in ipairs(dependencies.edges_from(ctx, references.to(task), math.min(most, 100))) do
    view.dependents = view.dependents or {}
    view.dependents[i] = dependencies.child_on(edge)
  end
end

-- The queues that live workers serve, and the retries of the types that they register.
local function survey_fleet(ctx)
  local served = {queues = {}, retries = {}}
  for _, worker in ipairs(fleet.live_workers(ctx)) do
    local profile = cjson.decode(worker.profile)
    for _, queue in ipairs(profile.queues) do served.queues[queue] = true end
    for task_type, retries in pairs(profile.retries) do served.retries[task_type] = retries end
  end
  return served
end

-- Fields of TaskInfo (model/views.py), and what task_info.py makes the others from.
local function view_of(task)
  local extra, lease = task.extra, task.lease or {}
  return {
    id = task.id, state = task.state, queue = task.queue, retries = tonumber(extra.left or task.retries),
    created_at = tonumber(task.created), run_at = extra.due, cancel_requested = extra.cancel,
    started_at = tonumber(lease.started or ''), ended_at = tonumber(lease.ended or ''),
    worker = lease.worker, failures = extra.attempts, reason = extra.reason, wait_set = extra.lane, waits = extra.waits,
  }
end

-- Returns the fields `tasks` and `reached` (how many ids this step covered), and for each task
-- its body, result, attempts and progress. It names up to `links` parents and dependents.
function views.describe(ctx, ids, links)
  local keys, found, blobs, reached, served = ctx.keys, {}, {}, 0, nil
  ctx.bytes_handled = 0
  for _, task in ipairs(tasks.load_many(ctx, ids)) do
    if ctx:step_is_full() then break end
    reached = reached + 1
    if task then
      local view = view_of(task)
      if task.state == 'pending' or not view.retries then served = served or survey_fleet(ctx) end
      view.retries = view.retries or served.retries[task.type]
      if task.state == 'pending' then
        view.is_served, view.is_paused = served.queues[task.queue], ctx:call('SISMEMBER', keys.paused, task.queue) == 1
      end
      if links > 0 then add_links(ctx, view, task, links) end
      found[#found + 1], blobs[#blobs + 1] = view, tasks.body(ctx, task)
      for _, hash in ipairs({keys.results, keys.attempts, keys.progress}) do
        local blob = ctx:call('HGET', hash, task.id) or ''
        blobs[#blobs + 1], ctx.bytes_handled = blob, ctx.bytes_handled + #blob
      end
    end
  end
  return {reached = reached, tasks = found}, blobs
end

return views
