-- Reading tasks whole.
local buckets = require('lib.buckets')
local deadlines = require('lib.deadlines')
local dependencies = require('lib.dependencies')
local fleet = require('lib.fleet')
local handlers = require('lib.handlers')
local priorities = require('lib.priorities')
local references = require('lib.references')
local results = require('lib.results')
local rules = require('lib.rules')
local steps = require('lib.steps')
local tasks = require('lib.tasks')
local util = require('lib.util')

local views = {}

local LINK_COST = 200   -- in bytes handled

local function add_links(ctx, view, task, most)
  if task.extra.parents then
    local ids = ctx:call('LRANGE', ctx.keys.parents .. task.id, 0, most - 1)
    for i = 1, #ids do ids[i] = references.id_in(ids[i]) end
    view.depends_on = #ids > 0 and ids or nil
    if task.state == 'blocked' and not task.extra.allow_failure and ctx:exists(ctx.keys.failed) then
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

-- What the live workers are to a task: whether one serves its queue, whether one there takes it as
-- `registered` or by `fallback`, and the retries of its type. Profiles are read only as needed.
local function survey_fleet(ctx, workers, task)
  local found = {}
  for _, worker in ipairs(workers) do
    if not worker.queues then
      worker.profile = cjson.decode(worker.profile)
      worker.queues = util.set_of(worker.profile.queues)
    end
    local retries = worker.profile.retries[task.type]
    found.retries = found.retries or retries
    if worker.queues[priorities.queue_of(task.queue)] then
      found.is_served = true
      if handlers.takes(ctx, worker.profile, task.type) then
        found.taken_as = retries and 'registered' or 'fallback'
        break
      end
    end
  end
  return found
end

-- The first of a pending task's limits that would not let it start now.
local function add_closed_limit(ctx, view, task, limits)
  for _, bucket in ipairs(buckets.of(ctx, task, limits)) do
    if buckets.room(ctx, bucket, task.id) == 0 then
      local holder = buckets.turn_holder(ctx, bucket)
      view.limit, view.paused_until = bucket.limit.name, buckets.paused_until(ctx, bucket)
      view.turn_holder = holder ~= task.id and holder or nil
      return
    end
  end
end

-- Fields of TaskInfo (model/views.py), and what task_info.py makes the others from.
local function view_of(task)
  local extra, lease = task.extra, task.lease or {}
  return {
    id = task.id, state = task.state, queue = priorities.queue_of(task.queue),
    retries = tonumber(extra.left or task.retries),
    created_at = tonumber(task.created), run_at = extra.due, cancel_requested = extra.cancel,
    started_at = tonumber(lease.started or ''), ended_at = tonumber(lease.ended or ''),
    worker = lease.worker, failures = extra.attempts, reason = extra.reason, waits = extra.waits,
    expires_at = deadlines.of(task), follows = extra.follows, wait_count = extra.awaits and #extra.awaits,
    mapped_by = extra.child_of and references.id_in(extra.child_of),
    crashes = extra.cohort and extra.crashes, is_unread = results.is_unread(task) or nil,
  }
end

-- Returns the fields `tasks` and `reached` (how many ids this step covered), and for each task
-- its body, result, attempts, progress, logs and steps. It names up to `links` parents, dependents and steps.
function views.describe(ctx, ids, links)
  local keys, found, blobs, reached, surveys, rule_of, workers = ctx.keys, {}, {}, 0, {}, {}, nil
  ctx.bytes_handled = 0
  for _, task in ipairs(tasks.load_many(ctx, ids)) do
    if ctx:step_is_full() then break end
    reached = reached + 1
    if task then
      local view = view_of(task)
      if task.state == 'pending' or not view.retries then
        local subject = task.queue .. ' ' .. task.type
        workers = workers or fleet.live_workers(ctx)
        surveys[subject] = surveys[subject] or survey_fleet(ctx, workers, task)
        for name, value in pairs(surveys[subject]) do view[name] = view[name] or value end
        view.is_paused = task.state == 'pending' and ctx:call('SISMEMBER', keys.paused, view.queue) == 1
      end
      if task.state == 'pending' then
        rule_of[task.type] = rule_of[task.type] or rules.of(ctx, task.type)
        add_closed_limit(ctx, view, task, rule_of[task.type].limits or {})
      end
      view.awaited = task.extra.awaits and steps.at(ctx, task, task.extra.awaits[1])
      if links > 0 then add_links(ctx, view, task, links) end
      found[#found + 1], blobs[#blobs + 1] = view, tasks.body(ctx, task)
      for _, hash in ipairs({keys.results, keys.attempts, keys.progress, keys.logs}) do
        local blob = ctx:call('HGET', hash, task.id) or ''
        blobs[#blobs + 1], ctx.bytes_handled = blob, ctx.bytes_handled + #blob
      end
      blobs[#blobs + 1] = task.extra.steps and steps.latest(ctx, task, links) or ''
      ctx.bytes_handled = ctx.bytes_handled + #blobs[#blobs]
    end
  end
  return {reached = reached, tasks = found}, blobs
end

return views
