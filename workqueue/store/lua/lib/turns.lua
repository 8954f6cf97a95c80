-- Taking from a queue's `limit` wait sets, which take turns: the one that has waited longest goes
-- next, and then goes behind the others.
local admission = require('lib.admission')
local buckets = require('lib.buckets')
local format = require('lib.format')
local rules = require('lib.rules')
local tasks = require('lib.tasks')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local turns = {}

local SETS_PER_STEP = 50   -- from one ring, unless more tasks are wanted
local RESORTING = 50000    -- microseconds to wait for another set's tasks to be moved

local function ready_in(ctx, index, most)
  return ctx:call('ZRANGEBYSCORE', index, '-inf', util.digits(ctx.last_ready_at), 'WITHSCORES', 'LIMIT', 0, most)
end

-- A limit with no key closes a whole ring at once, and its sets keep their order meanwhile.
local function is_ring_open(ctx, source, task_type)
  local route = admission.route_for(ctx, task_type)
  if not route.pool then return route.opens_at ~= nil end   -- if no worker has the type, its sets must be put aside
  if ctx.fetch.room[route.pool] == 0 then return false end
  for _, limit in ipairs(route.limits or {}) do
    if limit.ordered and source.may_be_out_of_order then return false end
    local bucket = not limit.key and buckets.open(ctx, limit)
    local opens_at = bucket and select(2, buckets.room(ctx, bucket))
    if opens_at then
      wait_sets.sleep(ctx, wait_sets.ring(ctx, source.name, task_type), bucket.name, opens_at)
      return false
    end
  end
  return true
end

-- The sets that may have a task for this worker, in order. It `is_partial` if there may be more.
local function line_up(ctx, source)
  local line, rings, most = {at = 1, is_closed = {}}, 0, math.max(ctx.fetch.wanted, SETS_PER_STEP)
  local types = ready_in(ctx, wait_sets.index(ctx, 'limit', source.name), -1)
  for i = 1, #types, 2 do
    if rings > ctx.fetch.wanted or #line > 4 * most then
      line.is_partial = true
      break
    elseif is_ring_open(ctx, source, types[i]) then
      local sets = ready_in(ctx, wait_sets.ring(ctx, source.name, types[i]).key, most)
      for at = 1, #sets, 2 do line[#line + 1] = {name = sets[at], since = tonumber(sets[at + 1]), type = types[i]} end
      rings, line.is_partial = rings + 1, line.is_partial or #sets == 2 * most
    end
  end
  if rings > 1 then table.sort(line, function(a, b) return a.since < b.since end) end
  return line
end

local function sleeps_if_closed(ctx, set, bucket, id)
  local opens_at = bucket.limit.key and select(2, buckets.room(ctx, bucket, id))
  -- Sets that wait for one moment keep their order, by a microsecond each.
  if opens_at then wait_sets.sleep(ctx, set, bucket.name, opens_at + ctx.fetch.passed_over) end
  return opens_at
end

-- After an ordered limit was renamed, the tasks that are still under its other name go first.
local function sleeps_behind_other_name(ctx, set, task, limit)
  local other = limit.ordered and not task.extra.turn and rules.other_name(ctx, limit)
  if not other then return false end
  local bucket = buckets.name_of(ctx, task, {name = other, key = limit.key, default = limit.default})
  local holder = tasks.load(ctx, ctx:call('HGET', ctx.keys.turns, bucket) or '')
  local ahead = holder or wait_sets.first_task(ctx, wait_sets.open(ctx, set.queue, bucket))
  local its_limits = ahead and admission.route_for(ctx, ahead.type).limits
  if not (its_limits and its_limits[1].name == limit.name) then return false end
  wait_sets.sleep(ctx, set, bucket, holder and math.huge or ctx.now_micros + RESORTING)
  return true
end

-- Returns `claimed`, `asleep`, `moved` (the task has left unclaimed), or nothing if it must wait.
local function try_first(ctx, set, task, newest)
  local route = admission.route_for(ctx, task.type)
  if route.opens_at then
    -- It must not hold up the other types under its limit, unless they share an order.
    if set.is_mixed and not (route.limits and route.limits[1].ordered) then
      admission.hold_back(ctx, task, wait_sets.type_set_for(task))
      return 'moved'
    end
    set.look_at = route.opens_at
    return 'asleep'
  end
  if not route.pool or admission.expires_now(ctx, task, route) then return route.pool and 'moved' end
  local its_buckets = route.limits and buckets.of(ctx, task, route.limits)
  local name = its_buckets and its_buckets[1].name .. route.suffix or wait_sets.type_set_for(task)
  if name ~= set.name then
    admission.hold_back(ctx, task, name, its_buckets and route.limits[1].ordered)
    return 'moved'
  end
  if sleeps_behind_other_name(ctx, set, task, route.limits[1]) then return 'asleep' end
  if not route.limits[1].key and tonumber(task.ready_at) > newest then return nil end
  for _, bucket in ipairs(its_buckets) do
    if sleeps_if_closed(ctx, set, bucket, task.id) then return 'asleep' end
  end
  set.look_at = format.next_ready_at(ctx)
  if not admission.can_run(ctx, task, route) then return nil end
  admission.claim(ctx, task, route, its_buckets)
  return 'claimed', set.size > 0 and not sleeps_if_closed(ctx, set, its_buckets[1], task.id)
end

local function take_from(ctx, source, place, newest)
  local set = wait_sets.open(ctx, source.name, place.name)
  while admission.has_budget(ctx) do
    local task = wait_sets.first_task(ctx, set)
    if not task then return 'asleep' end
    if task.type ~= place.type and not is_ring_open(ctx, source, task.type) then return nil end
    local outcome, has_more = try_first(ctx, set, task, newest)
    if outcome ~= 'moved' then return outcome, has_more end
  end
end

-- Claims one task, if it can. One whose limit has no key must be no newer than `newest`.
function turns.take(ctx, source, newest)
  local line = source.line or line_up(ctx, source)
  source.line = line
  for _ = line.at, #line do
    if not admission.has_budget(ctx) then break end
    local place, outcome, has_more = line[line.at], nil, false
    local is_open = not line.is_closed[place.type] and is_ring_open(ctx, source, place.type)
    line.at, line.is_closed[place.type] = line.at + 1, not is_open
    if is_open then outcome, has_more = take_from(ctx, source, place, newest) end
    if outcome and line.is_partial then ctx.fetch.is_unfinished = true end
    if outcome == 'asleep' then ctx.fetch.passed_over = ctx.fetch.passed_over + 1 end
    local may_go_later = is_open and not outcome and newest < math.huge
    if may_go_later or (has_more and not line.is_partial) then line[#line + 1] = place end
    if outcome == 'claimed' then return true end
  end
  return false
end

return turns
