-- Taking from one queue: its wait sets and its list. A source is a queue with a fetch's position in it.
local admission = require('lib.admission')
local deadlines = require('lib.deadlines')
local entries = require('lib.entries')
local format = require('lib.format')
local limits = require('lib.limits')
local sorting = require('lib.sorting')
local tasks = require('lib.tasks')
local turns = require('lib.turns')
local wait_sets = require('lib.wait_sets')

local sources = {}

local TYPE_SETS_PER_STEP = 100

local function take_from_type_set(ctx, set)
  set.look_at = ctx.now_micros_text   -- behind the others, so that types take turns
  while admission.has_budget(ctx) do
    local task = wait_sets.first_task(ctx, set)
    if not task then return false end
    local route, name = admission.route_for(ctx, task.type), wait_sets.type_set_for(task)
    if name ~= set.name then
      admission.hold_back(ctx, task, name)
    elseif route.limits or not admission.can_run(ctx, task, route) then
      set.look_at = route.opens_at or set.look_at
      return false
    elseif not admission.expires_now(ctx, task, route) then
      admission.claim(ctx, task, route)
      return true
    end
  end
end

local function take_from_type_sets(ctx, source)
  local ready = source.type_sets
  if not ready then
    ready = ctx:call('ZRANGEBYSCORE', wait_sets.index(ctx, 'type', source.name), '-inf', ctx.now_micros_text,
      'LIMIT', 0, TYPE_SETS_PER_STEP)
    ready.at, source.type_sets = 1, ready
  end
  while ready[ready.at] and admission.has_budget(ctx) do
    local set = wait_sets.open(ctx, source.name, ready[ready.at])
    if take_from_type_set(ctx, set) then return true end
    ready.at = ready.at + 1
    -- More wait sets may be ready than one step looks at.
    local has_cleared = set.size == 0 or set.look_at ~= ctx.now_micros_text
    if #ready == TYPE_SETS_PER_STEP and has_cleared then ctx.fetch.is_unfinished = true end
  end
end

local function claim_or_hold_back(ctx, source, task, route, entry)
  task.popped = true
  if admission.expires_now(ctx, task, route) then return end
  if route.limits then
    admission.pass_over(ctx)
    sorting.move(ctx, source, task, route, entry)
  elseif admission.can_run(ctx, task, route) then
    admission.claim(ctx, task, route, nil, entry)
  else
    local set = admission.hold_back(ctx, task, wait_sets.type_set_for(task))
    set.look_at = route.opens_at or set.look_at
  end
end

-- Whether a task's record needs no change when it is claimed, and its worker no word of a deadline.
local function may_join_batch(ctx, source, ids, at, mark, route)
  if mark ~= format.LIGHT then return mark == format.PLAIN and not route.expires end
  source.deadlines = source.deadlines or deadlines.of_each(ctx, ids)
  local deadline = source.deadlines[at]
  if deadline then return tonumber(deadline) >= ctx.now + limits.LATEST_START end
  return not route.expires
end

-- Most tasks are only noted in source.batches, by their mark, and move together later.
local function take_from_list(ctx, source, most)
  local fetch, routes = ctx.fetch, ctx.fetch.routes
  local claimed, room, popped = fetch.claimed, fetch.room, fetch.popped
  local goal, texts, ids, kinds, marks, at = #claimed + most, unpack(source.chunk)
  while not source.list_is_done and #claimed < goal do
    if at > #texts then
      if not admission.has_budget(ctx) then break end
      texts, ids, kinds, marks = entries.read(ctx, source.name, source.popped, fetch.wanted + fetch.passed_over)
      at, source.deadlines = 1, nil
    end
    local id, kind = ids[at], kinds[at]
    local route = routes[kind] or type(kind) == 'string' and admission.route_for(ctx, kind)
    local free = route and not route.limits and room[route.pool]
    if not id then
      source.list_is_done, source.is_empty = true, true
    elseif kind == entries.BARE or (route and popped[id]) then
      source.list_is_done, source.has_bare_head, fetch.is_unfinished = true, true, true
      fetch.bare = {source.name, entries.taken(ctx, source.name)}
    elseif free == 0 and not fetch.full_from_start[route.pool] then
      -- This call filled the pool. The next shows whether the task must be got past.
      source.list_is_done, fetch.is_unfinished = true, true
    else
      if kind == entries.STALE then
        entries.forget_stale(ctx, source.name, texts[at])
        fetch.passed_over = fetch.passed_over + 1
      elseif free and free > 0 and may_join_batch(ctx, source, ids, at, marks[at], route) then
        local batch = source.batches[marks[at]]
        popped[id], batch[#batch + 1] = true, id
        admission.count_claim(fetch, texts[at], route.pool)
      else
        popped[id] = true
        claim_or_hold_back(ctx, source, tasks.load(ctx, id), route, texts[at])
      end
      at, source.popped = at + 1, source.popped + 1
    end
  end
  source.chunk = {texts, ids, kinds, marks, at}
  return #claimed > goal - most
end

local function next_in_list(ctx, source)
  local entry = not source.list_is_done and ctx:call('LINDEX', ctx.keys.list(source.name), source.popped)
  return entry and format.ready_at_in(entry) or math.huge
end

-- Turns a queue of the request into a source, unless it has nothing.
function sources.open(ctx, queue)
  local held_back = ctx.keys.held_back .. queue.name
  queue.is_empty = not ctx:exists(ctx.keys.list(queue.name), held_back)
  if queue.is_empty then return nil end
  queue.has_wait_sets = ctx:exists(held_back)
  queue.chunk, queue.popped, queue.batches = {{}, {}, {}, {}, 1}, 0, {[format.PLAIN] = {}, [format.LIGHT] = {}}
  return queue
end

local function has_turns_left(source)
  return not source.line or source.line[source.line.at] ~= nil
end

-- Tasks in `type` wait sets are older than the list's, so they go first. `limit` wait sets take turns
-- with both, so that neither the keys nor the rest can keep every thread to themselves.
function sources.take(ctx, source, most)
  if not source.has_wait_sets then return take_from_list(ctx, source, most) end
  if source.share.turn % 2 == 0 and has_turns_left(source) and turns.take(ctx, source, next_in_list(ctx, source)) then
    return true
  end
  return take_from_type_sets(ctx, source) or take_from_list(ctx, source, has_turns_left(source) and 1 or most) or
    turns.take(ctx, source, math.huge)
end

return sources
