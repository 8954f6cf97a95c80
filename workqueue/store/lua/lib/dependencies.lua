-- Tasks that wait for tasks. The queued work is done strictly in order, by whichever script is next:
--   link   check a blocked task's parents, and draw an edge from each that has not completed
--   tell   propagate a parent's fate along its edges
--   unpin  let go of a task's parents, whose results were kept for it
local endings = require('lib.endings')
local references = require('lib.references')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')

local dependencies = {}

local WORK_COST = 4        -- in tasks moved
local PARENT_COST = 2000   -- in bytes handled

function dependencies.edges_from(ctx, reference, most)
  return ctx:call('ZRANGEBYLEX', ctx.keys.edges, '[' .. reference .. ' ', '(' .. reference .. '!', 'LIMIT', 0, most)
end

-- The position tells apart the edges of a task that names one parent twice.
local function edge_for(reference, child_id, position)
  return reference .. ' ' .. child_id .. ' ' .. position
end

function dependencies.child_on(edge)
  return string.match(edge, ' ([^ ]+)')
end

-- Reads the results of up to `most` of a task's parents, in order, until they pass `max_bytes`.
function dependencies.parent_results(ctx, id, skip, most, max_bytes)
  local names, results, size = ctx:call('LRANGE', ctx.keys.parents .. id, skip, skip + most - 1), {}, 0
  for i, parent in ipairs(references.load(ctx, names)) do
    results[i] = parent and ctx:call('HGET', ctx.keys.results, parent.id) or
      ctx:call('HGET', ctx.keys.pinned, names[i]) or 'null'
    size = size + #results[i]
    if size > max_bytes then break end
  end
  ctx.bytes_handled = ctx.bytes_handled + size + #results * PARENT_COST
  return results
end

function dependencies.block(ctx, task)
  states.move(ctx, task, 'blocked', nil, task.created)
  tasks.set(ctx, task, 'checked', 0)
  tasks.set(ctx, task, 'waits', 0)
  references.add_work(ctx, 'link', task)
end

local function cancel_for_parent(ctx, child, reference, fate)
  endings.cancel(ctx, child, 'task ' .. references.id_in(reference) .. ', which it depends on, ' .. fate)
end

local function wait_for_fewer(ctx, child, fewer)
  local waits = child.extra.waits - fewer
  tasks.set(ctx, child, 'waits', waits > 0 and waits or nil)
  if waits <= 0 then states.push_when_due(ctx, child, 'scheduled') end
end

-- Each kind of work takes a budget, and returns how much of it was used and whether it is done.
local work = {}

function work.link(ctx, reference, budget)
  local keys, child = ctx.keys, references.load(ctx, {reference})[1]
  if not (child and child.state == 'blocked' and child.extra.checked) then return 0, true end
  local list, from = keys.parents .. child.id, child.extra.checked
  local names, drawn = ctx:call('LRANGE', list, from, from + budget - 1), 0
  for i, parent in ipairs(references.load(ctx, names)) do
    local name = parent and references.to(parent) or names[i]
    if name ~= names[i] then
      ctx:call('LSET', list, from + i - 1, name)
      ctx:add(keys.pins, name, 1)
      tasks.set(ctx, parent, 'pinned', true)
    end
    local state = parent and parent.state or ctx:call('HEXISTS', keys.pinned, name) == 1 and 'completed' or 'deleted'
    if state == 'canceled' or state == 'deleted' then
      cancel_for_parent(ctx, child, name, 'was ' .. state)
      return i, true
    elseif state == 'completed' then
      ctx:write('ZREM', keys.edges, edge_for(name, child.id, from + i))
    else
      ctx:write('ZADD', keys.edges, 0, edge_for(name, child.id, from + i))
      drawn = drawn + 1
    end
  end
  local is_done = #names < budget
  tasks.set(ctx, child, 'waits', child.extra.waits + drawn)
  tasks.set(ctx, child, 'checked', not is_done and from + #names or nil)
  if is_done then wait_for_fewer(ctx, child, 0) end
  return #names, is_done
end

function work.tell(ctx, reference, budget, fate)
  local edges = dependencies.edges_from(ctx, reference, budget)
  for i, edge in ipairs(edges) do
    local child = tasks.load(ctx, dependencies.child_on(edge))
    -- One that is yet to be linked will look for itself.
    if child and child.state == 'blocked' and not child.extra.checked then
      if fate == 'completed' then wait_for_fewer(ctx, child, 1) else cancel_for_parent(ctx, child, reference, fate) end
    end
    ctx:write('ZREM', ctx.keys.edges, edge)
    if ctx:step_is_full() then return i, false end
  end
  return #edges, #edges < budget
end

function work.unpin(ctx, reference, budget)
  local keys, list = ctx.keys, ctx.keys.unpinning .. reference
  local length, names = ctx:call('LLEN', list), ctx:call('RPOP', list, budget) or {}
  for i, name in ipairs(names) do
    ctx:write('ZREM', keys.edges, edge_for(name, references.id_in(reference), length + 1 - i))
    if name ~= references.id_in(name) and ctx:call('HINCRBY', keys.pins, name, -1) <= 0 then
      ctx:write('HDEL', keys.pins, name)
      ctx:write('HDEL', keys.pinned, name)
    end
  end
  return #names, #names < budget
end

-- Commits, then does a step's worth of the queued work. Returns true if some is left.
function dependencies.commit_and_resolve(ctx)
  local budget = util.STEP_TASKS
  while true do
    states.commit(ctx)
    local line = ctx:call('LINDEX', ctx.keys.dependency_work, 0)
    if not line then return false end
    if budget <= 0 or (budget < util.STEP_TASKS and ctx:step_is_full()) then return true end
    local kind, reference, fate = string.match(line, '^(%l+) ([^ ]+) (.*)$')
    local used, is_done = work[kind](ctx, reference, budget, fate)
    if is_done then ctx:call('LPOP', ctx.keys.dependency_work) end
    budget = budget - used - WORK_COST
  end
end

return dependencies
