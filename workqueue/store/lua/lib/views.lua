-- Reading tasks whole.
local deadlines = require('lib.deadlines')
local dependencies = require('lib.dependencies')
local obstacles = require('lib.obstacles')
local prefetch = require('lib.prefetch')
local priorities = require('lib.priorities')
local references = require('lib.references')
local results = require('lib.results')
local steps = require('lib.steps')
local tasks = require('lib.tasks')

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

-- Fields of TaskInfo (model/views.py), and what task_info.py makes the others from.
local function view_of(ctx, task)
  local state = prefetch.shown_state(ctx, task)
  local extra, lease = task.extra, state == task.state and task.lease or {}
  return {
    id = task.id, state = state, queue = priorities.queue_of(task.queue),
    retries = tonumber(extra.left or task.retries),
    created_at = tonumber(task.created), run_at = extra.due, cancel_requested = extra.cancel,
    started_at = tonumber(lease.started or ''), ended_at = tonumber(lease.ended or ''),
    worker = lease.worker, failures = extra.attempts, reason = extra.reason, waits = extra.waits,
    expires_at = deadlines.of(task), follows = extra.follows, wait_count = extra.awaits and #extra.awaits,
    mapped_by = extra.child_of and references.id_in(extra.child_of),
    crashes = extra.cohort and extra.crashes, is_unread = results.is_unread(task) or nil,
  }
end

local function add_obstacles(ctx, view, task)
  view.awaited = task.extra.awaits and steps.at(ctx, task, task.extra.awaits[1])
  local due = (view.state == 'scheduled' or view.state == 'retry') and view.run_at or view.awaited and view.awaited.due
  view.overdue_since = due and due <= ctx.now and due or nil
  local deadline = view.expires_at or view.overdue_since and (task.extra.expires or 0) > 0 and due + task.extra.expires
  view.expired_at = deadline and deadline <= ctx.now and not task.lease and deadline or nil
  if view.state == 'pending' or view.overdue_since or not view.retries then obstacles.add_workers(ctx, view, task) end
  if task.state == 'pending' then view.limit = obstacles.closed_limit(ctx, task) end
  if view.state == 'active' then view.lost_since = obstacles.lost_since(ctx, view.worker) end
end

-- A handler that was told to stop runs on only as long as its worker lives.
local function add_running_on(ctx, view, attempts)
  for line in string.gmatch(string.find(attempts, '"running_under"', 1, true) and attempts or '', '[^\n]+') do
    local attempt = cjson.decode(line)
    if attempt.running_under and obstacles.is_live(ctx, attempt.worker) then
      view.running_on = view.running_on or {}
      table.insert(view.running_on, attempt.number)
    end
  end
end

-- Returns the fields `tasks` and `reached` (how many ids this step covered), and for each task
-- its body, result, attempts, progress, logs and steps. It names up to `links` parents, dependents and steps.
function views.describe(ctx, ids, links)
  local keys, found, blobs, reached = ctx.keys, {}, {}, 0
  ctx.bytes_handled = 0
  for _, task in ipairs(tasks.load_many(ctx, ids)) do
    if ctx:step_is_full() then break end
    reached = reached + 1
    if task then
      local view = view_of(ctx, task)
      add_obstacles(ctx, view, task)
      if links > 0 then add_links(ctx, view, task, links) end
      found[#found + 1], blobs[#blobs + 1] = view, tasks.body(ctx, task)
      for _, hash in ipairs({keys.results, keys.attempts, keys.progress, keys.logs}) do
        local blob = ctx:call('HGET', hash, task.id) or ''
        blobs[#blobs + 1], ctx.bytes_handled = blob, ctx.bytes_handled + #blob
        if hash == keys.attempts then add_running_on(ctx, view, blob) end
      end
      blobs[#blobs + 1] = task.extra.steps and steps.latest(ctx, task, links) or ''
      ctx.bytes_handled = ctx.bytes_handled + #blobs[#blobs]
    end
  end
  return {reached = reached, tasks = found}, blobs
end

return views
