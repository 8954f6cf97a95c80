-- Reading ahead in a queue's list, so that a backlog hides nothing. Tasks under a limit move to
-- their wait sets, and those of a type that expires get their deadline. The others stay as they are.
--
-- `sorted` has, for each queue: how far its list has been read, counting what was taken from it; the
-- id that stands there, which shows if another client has changed the list; and the latest ready_at.
local admission = require('lib.admission')
local buckets = require('lib.buckets')
local deadlines = require('lib.deadlines')
local entries = require('lib.entries')
local tasks = require('lib.tasks')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local sorting = {}

local MOST_READ = 2 * util.STEP_TASKS
local MOVE_COST = 2   -- in entries read

local function cursor_of(ctx, source)
  if not source.cursor then
    local stored = ctx:call('HGET', ctx.keys.sorted, source.name) or '0 - 0'
    local position, id, latest = string.match(stored, '^(%S+) (%S+) (%S+)$')
    source.cursor = {position = tonumber(position), id = id, latest = tonumber(latest), stored = stored}
  end
  return source.cursor
end

function sorting.save(ctx, source, is_empty)
  local cursor = source.cursor
  if is_empty then return ctx:write('HDEL', ctx.keys.sorted, source.name) end
  local text = cursor and util.digits(cursor.position) .. ' ' .. cursor.id .. ' ' .. util.digits(cursor.latest)
  if text and text ~= cursor.stored then ctx:write('HSET', ctx.keys.sorted, source.name, text) end
end

-- For a task that is leaving its list. A bare entry got its ready_at only when it was adopted, so
-- those behind it need a later one to stay behind it.
function sorting.move(ctx, source, task, route, entry)
  local cursor, ready_at = cursor_of(ctx, source), tonumber(task.ready_at)
  if ready_at <= cursor.latest then task.ready_at = util.digits(cursor.latest + 1) end
  cursor.latest = math.max(ready_at, cursor.latest + 1)
  wait_sets.add(ctx, task, buckets.wait_set_for(ctx, task, route, not task.extra.replaced and entry or nil))
  tasks.set(ctx, task, 'sorted_by', buckets.sorter(route.limits[1]))
end

-- Tasks that were put aside before their type had a limit are older than any in the list.
function sorting.sort_type_sets(ctx, source)
  local index, fetch = wait_sets.index(ctx, 'type', source.name), ctx.fetch
  for _, name in ipairs(ctx:call('ZRANGEBYSCORE', index, '-inf', ctx.now_micros_text, 'LIMIT', 0, MOST_READ)) do
    local route = admission.route_for(ctx, wait_sets.type_in(name))
    local set = route.limits and not route.opens_at and wait_sets.open(ctx, source.name, name)
    while set and wait_sets.first_task(ctx, set) do
      if fetch.sorted >= MOST_READ or ctx:step_is_full() then
        source.may_be_out_of_order, fetch.has_unsorted, fetch.is_unfinished = true, true, true
        return
      end
      local task = wait_sets.first_task(ctx, set)
      wait_sets.add(ctx, task, buckets.wait_set_for(ctx, task, route))
      fetch.sorted, fetch.has_sorted_some = fetch.sorted + MOVE_COST, true
    end
  end
end

-- The tasks of those entries that are under a limit, or have yet to get their type's deadline, by position.
local function load_ruled(ctx, ids, kinds)
  local positions, wanted, found, their_deadlines = {}, {}, {}, nil
  for i, kind in ipairs(kinds) do
    local route = type(kind) == 'string' and admission.route_for(ctx, kind)
    if route and route.expires then their_deadlines = their_deadlines or deadlines.of_each(ctx, ids) end
    if route and (route.limits or route.expires and not their_deadlines[i]) then
      positions[#positions + 1], wanted[#wanted + 1] = i, ids[i]
    end
  end
  for i, task in ipairs(tasks.load_many(ctx, wanted)) do found[positions[i]] = task end
  return found
end

-- Returns true if the task has left the list.
local function sort_task(ctx, source, task, entry, is_at_head)
  local route = admission.route_for(ctx, task.type)
  admission.start_deadline(ctx, task, route)
  ctx.fetch.sorted, ctx.fetch.has_sorted_some = ctx.fetch.sorted + MOVE_COST - 1, true
  if not route.limits then return false end
  if not is_at_head then entries.mark_stale(ctx, task) end
  sorting.move(ctx, source, task, route, entry)
  return true
end

function sorting.read_ahead(ctx, source)
  local fetch, queue, cursor = ctx.fetch, source.name, cursor_of(ctx, source)
  local taken, dropped = entries.taken(ctx, queue), 0
  local at = cursor.position - taken
  if at <= 0 or select(2, entries.read(ctx, queue, at - 1, 1))[1] ~= cursor.id then at = 0 end
  local is_done = false
  while not is_done and fetch.sorted < MOST_READ and not ctx:step_is_full() do
    local texts, ids, kinds = entries.read(ctx, queue, at, MOST_READ)
    local ruled = load_ruled(ctx, ids, kinds)
    is_done = #texts == 0
    for i = 1, #texts do
      local task, is_at_head = ruled[i], at == dropped
      -- The second of two like entries is a copy that another client pushed.
      if kinds[i] == entries.BARE or (task and task.extra.lane) then
        fetch.bare, fetch.has_unsorted, is_done = fetch.bare or {queue, taken + at}, true, true
        break
      end
      local is_gone = task and sort_task(ctx, source, task, texts[i], is_at_head) or kinds[i] == entries.STALE
      if is_gone and is_at_head then
        if not task then entries.forget_stale(ctx, queue, texts[i]) end
        dropped = dropped + 1
      end
      at, cursor.id, fetch.sorted = at + 1, ids[i], fetch.sorted + 1
    end
  end
  cursor.position, fetch.has_unsorted = taken + at, fetch.has_unsorted or not is_done
  entries.drop_head(ctx, queue, dropped)
end

return sorting
