-- Tasks that wait for tasks. A parent is named by a reference, "id@created", because its id can
-- be used again once it is no longer kept.
--! use states

local LINKS_PER_TASK_STEP = 8   -- a link costs about an eighth of what moving a task does

local function reference_to(task)
  return task.id .. '@' .. task.created
end

-- The task behind each reference, or false where it is gone.
local function load_referenced(references)
  local ids = {}
  for i, reference in ipairs(references) do ids[i] = string.match(reference, '^[^@]+') end
  local tasks = load_tasks(ids)
  for i, task in ipairs(tasks) do
    if task and reference_to(task) ~= references[i] then tasks[i] = false end
  end
  return tasks
end

local function parents_of(task)
  return task.extra.parents and words(call('HGET', key.parents, task.id)) or {}
end

local function announce(reference, fate)
  call('RPUSH', key.settling, reference .. ' ' .. fate)
end

local function count_pins(references, change)
  local counts, totals = read_many('HMGET', key.pins, references), {}
  for i, reference in ipairs(references) do
    totals[reference] = (totals[reference] or counts[i] or 0) + change
  end
  for reference, total in pairs(totals) do
    if total > 0 then
      later('HSET', key.pins, reference, total == 1 and '1' or total)
    else
      later('HDEL', key.pins, reference)
      later('HDEL', key.pinned, reference)
    end
  end
  bytes_handled = bytes_handled + #references * STEP_BYTES / STEP_TASKS / LINKS_PER_TASK_STEP
  flush_writes()
end

-- Blocks the task on those of its parents that have not completed, or lets it go.
local function await_parents(task, references, parents)
  local waits = 0
  for i, reference in ipairs(references) do
    local parent = parents[i]
    local state = parent and parent.state or
      (call('HEXISTS', key.pinned, reference) == 1 and 'completed' or 'deleted')
    if state ~= 'completed' then
      waits = waits + 1
      later('ZADD', key.edges, '0', reference .. ' ' .. task.id)
      if state == 'canceled' or state == 'deleted' then announce(reference, 'was ' .. state) end
    elseif task.state ~= 'new' then
      later('ZREM', key.edges, reference .. ' ' .. task.id)
    end
  end
  set_extra(task, 'waits', waits > 0 and waits or nil)
  if waits > 0 then enter_index(task, 'blocked', task.created) else push_when_due(task, 'scheduled') end
end

local function link_parents(task, parents)
  local references = {}
  for i, parent in ipairs(parents) do references[i] = reference_to(parent) end
  set_extra(task, 'parents', #references)
  later('HSET', key.parents, task.id, table.concat(references, ' '))
  count_pins(references, 1)
  await_parents(task, references, parents)
end

-- For a task that will never run again.
local function unlink_parents(task)
  local references = parents_of(task)
  if task.extra.waits then
    for _, reference in ipairs(references) do later('ZREM', key.edges, reference .. ' ' .. task.id) end
  end
  count_pins(references, -1)
end

local function edges_from(reference, most)
  return call('ZRANGEBYLEX', key.edges, '[' .. reference .. ' ', '(' .. reference .. '!', 'LIMIT', 0, most)
end

local function child_on(edge)
  return string.match(edge, '%S+$')
end

-- Calls visit(task, reference) on those of the tasks that others depend on.
local function each_pinned(tasks, visit)
  if #tasks == 0 or call('EXISTS', key.pins) == 0 then return end
  local references = {}
  for i, task in ipairs(tasks) do references[i] = reference_to(task) end
  for i, count in ipairs(read_many('HMGET', key.pins, references)) do
    if count then visit(tasks[i], references[i]) end
  end
end

local function announce_ended()
  local tasks = just_ended
  just_ended = {}
  each_pinned(tasks, function(task, reference)
    if task.state ~= 'failed' then
      announce(reference, task.state == 'completed' and 'completed' or 'was canceled')
    end
  end)
  for _, task in ipairs(tasks) do
    if task.extra.parents and task.state == 'completed' then unlink_parents(task) end
  end
end

local function pass_on(child, reference, fate)
  if fate ~= 'completed' then
    local parent_id = string.match(reference, '^[^@]+')
    end_task(child, 'canceled', 'task ' .. parent_id .. ', which it depends on, ' .. fate)
  elseif child.extra.waits > 1 then
    set_extra(child, 'waits', child.extra.waits - 1)
  else
    set_extra(child, 'waits', nil)
    push_when_due(child, 'scheduled')
  end
end

-- Commits, then tells a step's worth of dependents how their parents ended.
-- Returns true if some are still to be told.
local function commit_and_settle()
  local budget = STEP_TASKS
  while true do
    commit()
    announce_ended()
    local news = call('LINDEX', key.settling, 0)
    if not news then return false end
    if budget <= 0 or (budget < STEP_TASKS and step_is_full()) then return true end
    local reference, fate = string.match(news, '^(%S+) (.*)$')
    local edges, told = edges_from(reference, budget), 0
    for _, edge in ipairs(edges) do
      local child = load_task(child_on(edge))
      if child and child.state == 'blocked' then pass_on(child, reference, fate) end
      later('ZREM', key.edges, edge)
      told = told + 1
      if step_is_full() then break end
    end
    if told == #edges and told < budget then call('LPOP', key.settling) end
    budget = budget - math.max(told, 1)
  end
end
