-- A step of the search for the tasks that would be canceled along with others.
-- Takes: ids; states, those in which a task counts; and maybe after, the last edge of the first id
-- that an earlier step gave.
-- Returns: reached (how many ids it has finished), maybe after, counted (id -> state), and what
-- waits for or belongs to those: dependents (ids) and maps (prefix, children).
local dependencies = require('lib.dependencies')
local references = require('lib.references')
local tasks = require('lib.tasks')
local util = require('lib.util')

local ctx = ...
local counts, after, budget = util.set_of(ctx.input.states), ctx.input.after, 4 * util.STEP_TASKS
local reply = {reached = 0, counted = {}, dependents = {}, maps = {}}

-- Returns true if it has more.
local function follow_edges(task)
  local edges = dependencies.edges_from(ctx, references.to(task), budget, false, after)
  for _, edge in ipairs(edges) do
    if not dependencies.is_tolerant(edge) then table.insert(reply.dependents, dependencies.child_on(edge)) end
  end
  budget = budget - #edges
  reply.after = budget == 0 and edges[#edges] or nil
  return budget == 0
end

for _, task in ipairs(tasks.load_many(ctx, ctx.input.ids)) do
  if task and counts[task.state] then
    if task.extra.pinned and follow_edges(task) then break end
    for prefix, children in pairs(task.extra.maps or {}) do table.insert(reply.maps, {prefix, children}) end
    reply.counted[task.id] = task.state
  end
  reply.reached, after = reply.reached + 1, nil
end
return reply
