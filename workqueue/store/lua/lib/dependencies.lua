-- Tasks that wait for tasks. The queued work is done strictly in order, by whichever script is next:
--   link   check a blocked task's parents, and draw an edge from each that has not completed
--   tell   propagate a parent's fate along its edges
--   unpin  let go of a task's parents, whose results were kept for it
--   weigh  add up the results that are kept for a task that has failed or was canceled
--   drop   cancel the children of a map
--
-- A task with `allow_failure` waits only for its parents to end. Those are marked `tolerated`, and
-- its edges have a `?` before its id, so that a failure can reach them alone.
local children = require('lib.children')
local endings = require('lib.endings')
local failures = require('lib.failures')
local format = require('lib.format')
local outcomes = require('lib.outcomes')
local references = require('lib.references')
local results = require('lib.results')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')

local dependencies = {}

local WORK_COST = 4        -- in tasks moved
local PARENT_COST = 2000   -- in bytes handled
local MAX_RESULT_BYTES = 1024 * 1024

-- `after` is an edge that an earlier call gave.
function dependencies.edges_from(ctx, reference, most, only_tolerant, after)
  local first, beyond = only_tolerant and ' ?' or ' ', only_tolerant and ' @' or '!'
  local from = after and '(' .. after or '[' .. reference .. first
  return ctx:call('ZRANGEBYLEX', ctx.keys.edges, from, '(' .. reference .. beyond, 'LIMIT', 0, most)
end

-- The position tells apart the edges of a task that names one parent twice.
local function edge_for(reference, child_id, position, is_tolerant)
  return reference .. (is_tolerant and ' ?' or ' ') .. child_id .. ' ' .. position
end

function dependencies.is_tolerant(edge)
  return string.find(edge, ' ?', 1, true) ~= nil
end

function dependencies.child_on(edge)
  return string.match(edge, ' %??([^ ]+)')
end

-- Reads the outcomes of up to `most` of a task's parents, in order, until they pass `max_bytes`.
function dependencies.parent_results(ctx, task, skip, most, max_bytes)
  local names, found, size = ctx:call('LRANGE', ctx.keys.parents .. task.id, skip, skip + most - 1), {}, 0
  for i, parent in ipairs(references.load(ctx, names)) do
    if parent and parent.state == 'completed' then
      found[i] = ctx:call('HGET', ctx.keys.results, parent.id) or 'null'
    else
      found[i] = ctx:call('HGET', ctx.keys.pinned, names[i]) or
        task.extra.allow_failure and outcomes.deleted(references.id_in(names[i])) or 'null'
    end
    local note_at = string.find(found[i], '\n', 1, true)
    if note_at then found[i] = string.sub(found[i], 1, note_at - 1) end
    size = size + #found[i]
    if size > max_bytes then break end
  end
  ctx.bytes_handled = ctx.bytes_handled + size + #found * PARENT_COST
  return found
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

local function state_of_forgotten(ctx, reference)
  local outcome = ctx:call('HGET', ctx.keys.pinned, reference)
  return outcome and not outcomes.is_failure(outcome) and 'completed' or 'deleted'
end

local function pin_failure(ctx, reference)
  local parent = references.load_one(ctx, reference)
  if parent then outcomes.pin(ctx, reference, outcomes.failure_of(ctx, parent)) end
end

-- Each kind of work takes a budget, and returns how much of it was used and whether it is done.
local work = {}

function work.link(ctx, reference, budget)
  local keys, child = ctx.keys, references.load_one(ctx, reference)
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
    local state, is_tolerant = parent and parent.state or state_of_forgotten(ctx, name), child.extra.allow_failure
    local edge = edge_for(name, child.id, from + i, is_tolerant)
    if state == 'completed' or (is_tolerant and (not parent or format.ENDED[state])) then
      if parent and state ~= 'completed' then outcomes.pin(ctx, name, outcomes.failure_of(ctx, parent)) end
      ctx:write('ZREM', keys.edges, edge)
    elseif state == 'canceled' or state == 'deleted' then
      cancel_for_parent(ctx, child, name, 'was ' .. state)
      return i, true
    else
      if is_tolerant then tasks.set(ctx, parent, 'tolerated', true) end
      ctx:write('ZADD', keys.edges, 0, edge)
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
  local edges, is_pinned = dependencies.edges_from(ctx, reference, budget, fate == 'failed'), fate == 'completed'
  for i, edge in ipairs(edges) do
    local child = tasks.load(ctx, dependencies.child_on(edge))
    -- One that is yet to be linked will look for itself.
    if child and child.state == 'blocked' and child.extra.waits and not child.extra.checked then
      if fate == 'completed' or child.extra.allow_failure then
        if not is_pinned then pin_failure(ctx, reference) end
        is_pinned = true
        wait_for_fewer(ctx, child, 1)
      else
        cancel_for_parent(ctx, child, reference, fate)
      end
    end
    ctx:write('ZREM', ctx.keys.edges, edge)
    if ctx:step_is_full() then return i, false end
  end
  return #edges, #edges < budget
end

local function release(ctx, name, parent)
  local keys = ctx.keys
  ctx:write('HDEL', keys.pins, name)
  if ctx:exists(keys.pinned) then
    ctx:add(keys.meta, 'bytes:pinned', -ctx:call('HSTRLEN', keys.pinned, name))
    ctx:write('HDEL', keys.pinned, name)
  end
  if parent and parent.extra.kept_as == 'spared' then
    failures.keep_as(ctx, parent, 'trimmable')
    failures.weigh_later(ctx, parent)
  end
end

function work.unpin(ctx, reference, budget, fate)
  local keys, list = ctx.keys, ctx.keys.unpinning .. reference
  local length, names = ctx:call('LLEN', list), ctx:call('RPOP', list, budget) or {}
  for i, parent in ipairs(references.load(ctx, names)) do
    local name, id, position = names[i], references.id_in(reference), length + 1 - i
    ctx:write('ZREM', keys.edges, edge_for(name, id, position), edge_for(name, id, position, true))
    if name ~= references.id_in(name) and ctx:call('HINCRBY', keys.pins, name, -1) <= 0 then
      release(ctx, name, parent)
    end
    if parent and fate == 'completed' then results.mark_read(ctx, parent) end
  end
  -- The migration's count can be off by what changed while it was taken.
  if not ctx:exists(keys.pinned) then ctx:write('HDEL', keys.meta, 'bytes:pinned') end
  return #names, #names < budget
end

function work.weigh(ctx, reference, budget)
  local keys, task = ctx.keys, references.load_one(ctx, reference)
  if not (task and task.extra.weighed) then return 0, true end
  local from, bytes = task.extra.weighed, 0
  local names = ctx:call('LRANGE', keys.parents .. task.id, from, from + budget - 1)
  for i, parent in ipairs(references.load(ctx, names)) do
    if not parent then
      bytes = bytes + ctx:call('HSTRLEN', keys.pinned, names[i])
    elseif parent.state == 'completed' then
      bytes = bytes + ctx:call('HSTRLEN', keys.results, parent.id)
      if task.state == 'failed' then results.mark_read(ctx, parent) end
    else
      bytes = bytes + MAX_RESULT_BYTES
    end
  end
  failures.hold_more(ctx, task, bytes)
  tasks.set(ctx, task, 'weighed', #names == budget and from + #names or nil)
  return #names, #names < budget
end

-- It goes from the last child to the first, and notes in its own line how many are left.
function work.drop(ctx, reference, budget, detail)
  local prefix, left = string.match(detail, '^(%S+) (%d+)$')
  local ids, from = {}, math.max(left - budget, 0)
  for index = left - 1, from, -1 do ids[#ids + 1] = children.id_for(prefix, index) end
  for _, child in ipairs(tasks.load_many(ctx, ids)) do
    if child and not format.ENDED[child.state] then
      tasks.set(ctx, child, 'dropped', true)
      endings.cancel_or_tell(ctx, child, 'task ' .. references.id_in(reference) .. ' no longer waits for it')
    end
  end
  ctx:call('LSET', ctx.keys.dependency_work, 0, 'drop ' .. reference .. ' ' .. prefix .. ' ' .. from)
  return #ids, from == 0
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
