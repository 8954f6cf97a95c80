-- The children of a map, whose ids are its `prefix` and their index. Each has `child_of`: its
-- parent's reference, the map's number and that index. A parent lists its open `maps`.
--
-- A child's outcome is copied to its parent, so the child may be trimmed like any other task.
local format = require('lib.format')
local outcomes = require('lib.outcomes')
local references = require('lib.references')
local steps = require('lib.steps')
local tasks = require('lib.tasks')
local waits = require('lib.waits')
local watchers = require('lib.watchers')

local children = {}

local TRACEBACKS_KEPT = 1000   -- for each map

function children.id_for(prefix, index)
  return prefix .. '.' .. index
end

function children.set_open(ctx, parent, map, is_open)
  local maps = parent.extra.maps or {}
  maps[map.prefix] = is_open and map.children or nil
  tasks.set(ctx, parent, 'maps', next(maps) and maps or nil)
  tasks.touch(ctx, parent)
end

function children.save_map(ctx, parent, map)
  steps.save(ctx, parent, map)
  if map.children == 0 then return end
  local failures = map.failed > 0 and ', ' .. map.failed .. ' failed' or ''
  local message = map.name .. ': ' .. map.finished .. ' of ' .. map.children .. ' ended' .. failures
  local progress = cjson.encode({fraction = map.finished / map.children, message = message})
  tasks.set(ctx, parent, 'progress', true)
  ctx:write('HSET', ctx.keys.progress, parent.id, progress)
end

function children.forget_outcome(ctx, parent, map, index)
  local field = steps.value_field(map.number, index)
  local outcome = steps.get(ctx, parent, field)
  if not outcome then return end
  steps.remove(ctx, parent, field, outcome)
  map.finished, map.failed = map.finished - 1, map.failed - (outcomes.is_failure(outcome) and 1 or 0)
end

function children.keep_outcome(ctx, parent, map, index, outcome)
  children.forget_outcome(ctx, parent, map, index)
  if not steps.has_room(parent, #outcome) then outcome, map.is_too_large = 'null', true end
  steps.put(ctx, parent, steps.value_field(map.number, index), outcome)
  map.finished, map.failed = map.finished + 1, map.failed + (outcomes.is_failure(outcome) and 1 or 0)
end

-- The child's parent, map and index, unless nothing waits for it any more.
local function place_of(ctx, child)
  local reference, number, index = string.match(child.extra.child_of, '^(%S+) (%d+) (%d+)$')
  local parent = references.load_one(ctx, reference)
  local map = parent and not format.ENDED[parent.state] and steps.at(ctx, parent, number)
  if map and not map.ended then return parent, map, index end
end

-- For a child that has just ended, or is being deleted before it has.
function children.report(ctx, child, result)
  local parent, map, index = place_of(ctx, child)
  if not parent then return end
  if child.state == 'completed' then
    children.keep_outcome(ctx, parent, map, index, result or 'null')
  elseif not format.ENDED[child.state] then
    children.keep_outcome(ctx, parent, map, index, outcomes.deleted(child.id))
  elseif child.extra.dropped then
    map.made = 0   -- its parent was retried before the cancel had reached it
  else
    children.keep_outcome(ctx, parent, map, index, outcomes.failure_of(ctx, child, map.failed >= TRACEBACKS_KEPT))
  end
  children.save_map(ctx, parent, map)
  if map.finished % math.ceil(map.children / 100) == 0 then watchers.notify(ctx, {parent.id}, 'progress') end
  if map.finished == map.children or map.made < map.children then waits.wake_if_ready(ctx, parent) end
end

-- A child that is retried by hand is waited for again.
function children.withdraw_report(ctx, child)
  local parent, map, index = place_of(ctx, child)
  if not parent then return end
  children.forget_outcome(ctx, parent, map, index)
  children.save_map(ctx, parent, map)
end

-- For the maps whose failure has failed their task.
function children.run_again_on_retry(ctx, parent, numbers)
  for _, number in ipairs(numbers) do
    local map = steps.at(ctx, parent, number)
    if map then
      map.runs_again = true
      steps.save(ctx, parent, map)
    end
  end
end

-- Queues the work of canceling them (see dependencies.lua).
function children.drop(ctx, parent)
  for prefix, count in pairs(parent.extra.maps) do references.add_work(ctx, 'drop', parent, prefix .. ' ' .. count) end
  tasks.set(ctx, parent, 'maps', nil)
end

return children
