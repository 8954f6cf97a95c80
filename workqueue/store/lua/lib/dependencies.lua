-- Tasks that wait for tasks. The chores are done strictly in order, by whichever script is next:
--   link   check a blocked task's parents, and draw an edge from each that has not completed
--   tell   pass a parent's fate along its edges
--   unpin  let go of a task's parents, whose results were kept for it
--! use states

local CHORE_COST = 4       -- in tasks moved
local PARENT_COST = 2000   -- in bytes handled

local function id_in(reference)
  return match(reference, '^[^@]+')
end

-- The task behind each reference (or plain id), or false where it is gone.
local function load_referenced(references)
  local ids = {}
  for i, reference in ipairs(references) do ids[i] = id_in(reference) end
  local tasks = load_tasks(ids)
  for i, task in ipairs(tasks) do
    if task and references[i] ~= task.id and references[i] ~= reference_to(task) then tasks[i] = false end
  end
  return tasks
end

local function edges_from(reference, most)
  return call('ZRANGEBYLEX', key.edges, '[' .. reference .. ' ', '(' .. reference .. '!', 'LIMIT', 0, most)
end

-- The position tells apart the edges of a task that names one parent twice.
local function edge_for(reference, child_id, position)
  return reference .. ' ' .. child_id .. ' ' .. position
end

local function child_on(edge)
  return match(edge, ' ([^ ]+)')
end

-- Reads the results of up to `most` of a task's parents, in order, until they pass `most_bytes`.
local function parent_results(id, skip, most, most_bytes)
  local references, results, size = call('LRANGE', family.parents .. id, skip, skip + most - 1), {}, 0
  for i, parent in ipairs(load_referenced(references)) do
    results[i] = parent and call('HGET', key.results, parent.id) or
      call('HGET', key.pinned, references[i]) or 'null'
    size = size + #results[i]
    if size > most_bytes then break end
  end
  bytes_handled = bytes_handled + size + #results * PARENT_COST
  return results
end

local function block_on_parents(task)
  move(task, 'blocked', nil, task.created)
  set_extra(task, 'checked', 0)
  set_extra(task, 'waits', 0)
  add_chore('link', reference_to(task))
end

local function cancel_for_parent(child, reference, fate)
  end_task(child, 'canceled', 'task ' .. id_in(reference) .. ', which it depends on, ' .. fate)
end

local function wait_for_fewer(child, fewer)
  local waits = child.extra.waits - fewer
  set_extra(child, 'waits', waits > 0 and waits or nil)
  if waits <= 0 then push_when_due(child, 'scheduled') end
end

-- Each chore takes a budget, and returns how much of it was used and whether it is done.

local function link(reference, _, budget)
  local child = load_referenced({reference})[1]
  if not (child and child.state == 'blocked' and child.extra.checked) then return 0, true end
  local list, from = family.parents .. child.id, child.extra.checked
  local names = call('LRANGE', list, from, from + budget - 1)
  local drawn = 0
  for i, parent in ipairs(load_referenced(names)) do
    local name = parent and reference_to(parent) or names[i]
    if name ~= names[i] then
      call('LSET', list, from + i - 1, name)
      call('HINCRBY', key.pins, name, 1)
      set_extra(parent, 'pinned', true)
    end
    local state = parent and parent.state or
      call('HEXISTS', key.pinned, name) == 1 and 'completed' or 'deleted'
    if state == 'canceled' or state == 'deleted' then
      cancel_for_parent(child, name, 'was ' .. state)
      return i, true
    elseif state == 'completed' then
      call('ZREM', key.edges, edge_for(name, child.id, from + i))
    else
      call('ZADD', key.edges, 0, edge_for(name, child.id, from + i))
      drawn = drawn + 1
    end
  end
  local is_done = #names < budget
  set_extra(child, 'waits', child.extra.waits + drawn)
  set_extra(child, 'checked', not is_done and from + #names or nil)
  if is_done then wait_for_fewer(child, 0) end
  return #names, is_done
end

local function tell(reference, fate, budget)
  local edges = edges_from(reference, budget)
  for i, edge in ipairs(edges) do
    local child = load_task(child_on(edge))
    -- One that is yet to be linked will look for itself.
    if child and child.state == 'blocked' and not child.extra.checked then
      if fate == 'completed' then wait_for_fewer(child, 1) else cancel_for_parent(child, reference, fate) end
    end
    later('ZREM', key.edges, edge)
    if step_is_full() then return i, false end
  end
  return #edges, #edges < budget
end

local function unpin(reference, _, budget)
  local list = family.unpinning .. reference
  local length, names = call('LLEN', list), call('RPOP', list, budget) or {}
  for i, name in ipairs(names) do
    later('ZREM', key.edges, edge_for(name, id_in(reference), length + 1 - i))
    if name ~= id_in(name) and call('HINCRBY', key.pins, name, -1) <= 0 then
      call('HDEL', key.pins, name)
      call('HDEL', key.pinned, name)
    end
  end
  return #names, #names < budget
end

-- Commits, then does a step's worth of chores. Returns true if some are left.
local function commit_and_settle()
  local budget = STEP_TASKS
  while true do
    commit()
    local chore = call('LINDEX', key.settling, 0)
    if not chore then return false end
    if budget <= 0 or (budget < STEP_TASKS and step_is_full()) then return true end
    local name, reference, fate = match(chore, '^(%l+) ([^ ]+) (.*)$')
    local used, is_done = ({link = link, tell = tell, unpin = unpin})[name](reference, fate, budget)
    if is_done then call('LPOP', key.settling) end
    budget = budget - used - CHORE_COST
  end
end
