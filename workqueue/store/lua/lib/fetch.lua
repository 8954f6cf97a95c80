-- Claiming tasks for one worker: from its queues, by weight.
local admission = require('lib.admission')
local entries = require('lib.entries')
local format = require('lib.format')
local limits = require('lib.limits')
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

-- A paused queue is sorted too, since its tasks must expire on time.
local function sort(ctx, queues)
  for _, queue in ipairs(queues) do
    if ctx:exists(ctx.keys.held_back .. queue.name) then sorting.sort_type_sets(ctx, queue) end
    if ctx.fetch.reads_ahead and ctx:exists(ctx.keys.list(queue.name)) then sorting.read_ahead(ctx, queue) end
  end
  states.commit(ctx)
  ctx.bytes_handled = 0
end

-- Stride scheduling: the queue with the lowest pass is next, and pays 1 / weight for a task.
-- Returns the pass that it has reached. Queues that run dry leave `open`.
local function share_out(ctx, open)
  local fetch, reached = ctx.fetch, 0
  while fetch.wanted > 0 and #open > 0 do
    local best, most = 1, fetch.wanted
    if #open > 1 and not fetch.strict then
      for i = 2, #open do
        if open[i].pass < open[best].pass then best = i end
      end
      most = math.ceil(fetch.wanted / 16)
    end
    local source, before = open[best], #fetch.claimed
    if sources.take(ctx, source, most) then
      reached, fetch.runs[#fetch.runs + 1] = source.pass, {source.name, #fetch.claimed - before}
      source.pass, source.turn = source.pass + (#fetch.claimed - before) / source.weight, source.turn + 1
    elseif admission.has_budget(ctx) and (source.is_empty or not fetch.strict) and not source.has_bare_head then
      table.remove(open, best)
    else
      break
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
    ctx:delete(ctx.keys.wakeup .. queue.name, ctx.keys.stale .. queue.name)
  elseif queue.popped then
    ctx.queues_to_notify[queue.name] = true
  end
  return is_empty
end

-- Returns the fetch's part of a FetchReply, and the claimed entries.
function fetching.run(ctx, worker, fetch)
  begin(ctx, worker, fetch)
  if fetch.has_rules then sort(ctx, fetch.queues) end
  local paused, open = util.set_of(ctx:call('SMEMBERS', ctx.keys.paused)), {}
  for _, queue in ipairs(fetch.queues) do
    if not paused[queue.name] then open[#open + 1] = sources.open(ctx, queue) end
  end
  local reached = share_out(ctx, open)
  for _, queue in ipairs(fetch.queues) do
    if queue.batch and #queue.batch > 0 then
      states.move_batch(ctx, {state = 'pending', queue = queue.name, ids = queue.batch}, 'active', fetch.lease)
    end
  end
  states.commit(ctx)
  limits.save_slots(ctx)

  local reply = {
    queues = {}, bare = fetch.bare, rated = fetch.rated, expiring = fetch.expiring, runs = fetch.runs,
    has_rules = fetch.has_rules, has_sorted_some = fetch.has_sorted_some, has_unsorted = fetch.has_unsorted,
  }
  if #open == 0 and not fetch.is_unfinished then
    reply.unfilled = {room = fetch.room, cohort = fetch.cohort}
  end
  for i, queue in ipairs(fetch.queues) do
    if close(ctx, queue) and queue.name == 'default' then reply.default_is_empty = true end
    if queue.has_wait_sets or fetch.passed_over > 0 then
      reply.due = util.earlier(reply.due, wait_sets.next_opening(ctx, queue.name))
    end
    -- An idle queue banks no credit, and once all are idle none owes anything.
    if not reply.unfilled then
      reply.queues[i] = {name = queue.name, weight = queue.weight, turn = queue.turn and queue.turn % 2,
                         pass = math.max((queue.pass or 0) - reached, 0)}
    end
  end
  return reply, fetch.claimed
end

return fetching
