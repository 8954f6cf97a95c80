-- Taking from one queue: its wait sets and its list. A source is a queue with a fetch's position in it.
local admission = require('lib.admission')
local entries = require('lib.entries')
local tasks = require('lib.tasks')
local wait_sets = require('lib.wait_sets')

local sources = {}

local WAIT_SETS_PER_STEP = 100

-- Tasks are read in growing chunks. Those before `at` have left the set.
local function head_of(ctx, set)
  if not set.tasks or set.at > #set.tasks then
    local ids = ctx:call('ZRANGE', set.key, 0, math.min(set.tasks and 2 * #set.tasks or 0, entries.READ_CHUNK))
    set.tasks, set.at = tasks.load_indexed(ctx, set.key, ids), 1
    set.size = set.size - (#ids - #set.tasks)
  end
  return set.tasks[set.at]
end

local function take_from_wait_set(ctx, set)
  set.look_at = ctx.now_micros_text   -- behind the others, so that wait sets take turns
  while admission.has_budget(ctx) do
    local task = head_of(ctx, set)
    if not task then return false end
    local route = admission.route_for(ctx, task.type)
    -- Another worker's task keeps its place, unless it has no worker and others share its limit.
    local is_in_the_way = route.opens_at and string.match(set.name, '^limit:([^:]+)') ~= task.type
    if not route.pool and set.kind == 'limit' and not is_in_the_way then return false end
    local name, opens_at = admission.wait_set_for(ctx, task, route)
    if name == set.name then
      set.look_at = opens_at or set.look_at
      if opens_at or not admission.can_run(ctx, task, route) then return false end
      set.at = set.at + 1
      admission.claim(ctx, task, route, name)
      return true
    end
    set.at = set.at + 1
    admission.hold_back(ctx, task, name)
  end
end

local function take_from_wait_sets(ctx, source, kind)
  local ready = source.ready[kind]
  if not ready then
    ready = ctx:call('ZRANGEBYSCORE', wait_sets.index(ctx, kind, source.name), '-inf', ctx.now_micros_text,
      'LIMIT', 0, WAIT_SETS_PER_STEP)
    ready.at, source.ready[kind] = 1, ready
  end
  while ready[ready.at] and admission.has_budget(ctx) do
    local set = wait_sets.open(ctx, source.name, ready[ready.at])
    if take_from_wait_set(ctx, set) then return true end
    ready.at = ready.at + 1
    -- More wait sets may be ready than one step looks at.
    local has_cleared = set.size == 0 or set.look_at ~= ctx.now_micros_text
    if #ready == WAIT_SETS_PER_STEP and has_cleared then ctx.fetch.is_unfinished = true end
  end
end

local function claim_or_hold_back(ctx, task, route, entry)
  task.popped = true
  local name, opens_at = admission.wait_set_for(ctx, task, route)
  local is_behind_others = route.limit and wait_sets.open(ctx, task.queue, name).size > 0
  if not opens_at and not is_behind_others and admission.can_run(ctx, task, route) then
    return admission.claim(ctx, task, route, name, entry)
  end
  local set = admission.hold_back(ctx, task, name)
  set.look_at = opens_at or set.look_at
end

-- Tasks with no extra and no limit are only noted in source.batch, and move together later.
local function take_from_list(ctx, source, most)
  local fetch, routes, batch = ctx.fetch, ctx.fetch.routes, source.batch
  local claimed, room, popped = fetch.claimed, fetch.room, fetch.popped
  local goal, texts, ids, kinds, has_extra, at = #claimed + most, unpack(source.chunk)
  while not source.list_is_done and #claimed < goal do
    if at > #texts then
      if not admission.has_budget(ctx) then break end
      texts, ids, kinds, has_extra = entries.read(ctx, source.name, source.popped, fetch.wanted + fetch.passed_over)
      at = 1
    end
    local id, kind = ids[at], kinds[at]
    local route = routes[kind] or type(kind) == 'string' and admission.route_for(ctx, kind)
    local free = route and not route.limit and room[route.pool]
    if not id then
      source.list_is_done, source.is_empty = true, true
    elseif kind == entries.BARE or (route and popped[id]) then
      source.list_is_done, fetch.bare_queue, fetch.is_unfinished = true, source.name, true
    elseif free == 0 and not fetch.full_from_start[route.pool] then
      -- This call filled the pool. The next shows whether the task must be got past.
      source.list_is_done, fetch.is_unfinished = true, true
    else
      if kind == entries.STALE then
        entries.forget_stale(ctx, source.name, texts[at])
        fetch.passed_over = fetch.passed_over + 1
      elseif free and free > 0 and not has_extra[at] then
        popped[id], batch[#batch + 1] = true, id
        admission.count_claim(fetch, texts[at], route.pool)
      else
        popped[id] = true
        claim_or_hold_back(ctx, tasks.load(ctx, id), route, texts[at])
      end
      at, source.popped = at + 1, source.popped + 1
    end
  end
  source.chunk = {texts, ids, kinds, has_extra, at}
  return #claimed > goal - most
end

-- Turns a queue of the request into a source, unless it has nothing.
function sources.open(ctx, queue)
  local held_back = ctx.keys.held_back .. queue.name
  queue.is_empty = not ctx:exists(ctx.keys.list(queue.name), held_back)
  if queue.is_empty then return nil end
  queue.has_wait_sets = ctx:exists(held_back)
  queue.pass, queue.turn, queue.ready = queue.pass or 0, queue.turn or 0, {}
  queue.chunk, queue.popped, queue.batch = {{}, {}, {}, {}, 1}, 0, {}
  return queue
end

-- Tasks in `type` wait sets are older than the list's, so they go first. `limit` wait sets take turns
-- with both, so that neither one tenant's backlog nor the rest can keep every thread to itself.
function sources.take(ctx, source, most)
  if not source.has_wait_sets then return take_from_list(ctx, source, most) end
  if source.turn % 2 == 0 and take_from_wait_sets(ctx, source, 'limit') then return true end
  return take_from_wait_sets(ctx, source, 'type') or take_from_list(ctx, source, 1) or
    take_from_wait_sets(ctx, source, 'limit')
end

return sources
