-- Claiming tasks for one worker: from its queues, by weight.
local admission = require('lib.admission')
local entries = require('lib.entries')
local format = require('lib.format')
local limits = require('lib.limits')
local priorities = require('lib.priorities')
local rules = require('lib.rules')
local sorting = require('lib.sorting')
local sources = require('lib.sources')
local states = require('lib.states')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local fetching = {}

-- ctx.fetch is the request (FetchRequest in protocol.py), with how far the fetch has got.
local function begin(ctx, worker, fetch)
  ctx.fetch, ctx.bytes_handled = fetch, 0
  fetch.lease = format.lease(worker, fetch.token, ctx.now_text, '-', '-')
  fetch.has_rules = fetch.rules ~= nil or rules.exist(ctx)
  fetch.pools, fetch.rules, fetch.routes, fetch.sorted = fetch.pools or {}, fetch.rules or {}, {}, 0
  fetch.claimed, fetch.rated = {}, {}        -- entries, and the positions of those under a rate limit
  fetch.expiring = {}                        -- a position, and its deadline
  fetch.runs = {}                            -- a queue, and how many entries in a row came from it
  fetch.popped, fetch.slots_taken = {}, {}   -- by id, and by bucket
  fetch.wanted, fetch.passed_over, fetch.full_from_start = fetch.max_tasks, 0, {}
  for pool, count in pairs(fetch.room) do fetch.full_from_start[pool] = count == 0 end
end

-- Every level of the worker's queues, each with the `share` of its queue.
local function levels_for(ctx, shares)
  local levels = {}
  for _, share in ipairs(shares) do
    share.pass, share.turn = share.pass or 0, share.turn or 0
    for _, name in ipairs(priorities.levels_of(ctx, share.name)) do
      levels[#levels + 1] = {name = name, share = share}
    end
  end
  return levels
end

-- For each queue that has tasks, its highest level that has. Each leads to the next `lower` one.
local function open_sources(ctx, levels)
  local paused, open, last = util.set_of(ctx:call('SMEMBERS', ctx.keys.paused)), {}, {}
  for _, level in ipairs(levels) do
    if not paused[level.share.name] and sources.open(ctx, level) then
      if last.share == level.share then last.lower = level else open[#open + 1] = level end
      last = level
    end
  end
  return open
end

-- A paused queue is sorted too, since its tasks must expire on time.
local function sort(ctx, queues)
  for _, queue in ipairs(queues) do
    if ctx:exists(ctx.keys.held_back .. queue.name) then sorting.sort_type_sets(ctx, queue) end
    if ctx.fetch.reads_ahead and ctx:exists(ctx.keys.list(queue.name)) then sorting.read_ahead(ctx, queue) end
  end
  states.commit(ctx)
  ctx.bytes_handled = 0
end

local function add_to_runs(runs, queue, count)
  local last = runs[#runs]
  if last and last[1] == queue then last[2] = last[2] + count else runs[#runs + 1] = {queue, count} end
end

-- Stride scheduling: the queue with the lowest pass is next, and pays 1 / weight for a task.
-- Returns the pass that it has reached. Queues that run dry leave `open`.
local function share_out(ctx, open)
  local fetch, reached = ctx.fetch, 0
  while fetch.wanted > 0 and #open > 0 do
    local best, most = 1, fetch.wanted
    if #open > 1 and not fetch.strict then
      for i = 2, #open do
        if open[i].share.pass < open[best].share.pass then best = i end
      end
      most = math.ceil(fetch.wanted / 16)
    end
    local source, share, before = open[best], open[best].share, #fetch.claimed
    local is_strict = fetch.strict or source.lower
    if sources.take(ctx, source, most) then
      reached = share.pass
      add_to_runs(fetch.runs, share.name, #fetch.claimed - before)
      share.pass, share.turn = share.pass + (#fetch.claimed - before) / share.weight, share.turn + 1
    elseif not admission.has_budget(ctx) or (is_strict and not source.is_empty) or source.has_bare_head then
      break
    elseif source.lower then
      open[best] = source.lower
    else
      table.remove(open, best)
    end
  end
  return reached
end

-- Cuts what was popped from the list. Returns true if that leaves it empty.
local function close(ctx, queue)
  entries.drop_head(ctx, queue.name, queue.popped or 0)
  local is_empty = queue.is_empty or (queue.popped and not ctx:exists(ctx.keys.list(queue.name)))
  if ctx.fetch.has_rules then
    local is_paused = not (queue.is_empty or queue.popped)
    sorting.save(ctx, queue, is_empty or (is_paused and not ctx:exists(ctx.keys.list(queue.name))))
  end
  if is_empty then
    ctx.queues_to_notify[queue.name] = nil
    ctx:delete(ctx.keys.wakeup .. queue.share.name, ctx.keys.stale .. queue.name)
  elseif queue.popped then
    ctx.queues_to_notify[queue.name] = true
  end
  return is_empty
end

-- Returns the fetch's part of a FetchReply, and the claimed entries.
function fetching.run(ctx, worker, fetch)
  begin(ctx, worker, fetch)
  local levels = levels_for(ctx, fetch.queues)
  if fetch.has_rules then sort(ctx, levels) end
  local open = open_sources(ctx, levels)
  local reached = share_out(ctx, open)
  for _, queue in ipairs(levels) do
    for mark, ids in pairs(queue.batches or {}) do
      local batch = {state = 'pending', mark = mark, queue = queue.name, ids = ids}
      if ids[1] then states.move_batch(ctx, batch, 'active', fetch.lease) end
    end
  end
  states.commit(ctx)
  limits.save_slots(ctx)

  local reply = {
    bare = fetch.bare, rated = fetch.rated, expiring = fetch.expiring, runs = fetch.runs,
    has_rules = fetch.has_rules, has_sorted_some = fetch.has_sorted_some, has_unsorted = fetch.has_unsorted,
  }
  if #open == 0 and not fetch.is_unfinished then
    reply.unfilled = {room = fetch.room, cohort = fetch.cohort}
  else
    -- An idle queue banks no credit, and once all are idle none owes anything.
    reply.queues = fetch.queues
    for _, share in ipairs(reply.queues) do
      share.pass, share.turn = math.max(share.pass - reached, 0), share.turn % 2
    end
  end
  for _, queue in ipairs(levels) do
    if close(ctx, queue) and queue.name == 'default' then reply.default_is_empty = true end
    if queue.has_wait_sets or fetch.passed_over > 0 then
      reply.due = util.earlier(reply.due, wait_sets.next_opening(ctx, queue.name))
    end
  end
  return reply, fetch.claimed
end

return fetching
