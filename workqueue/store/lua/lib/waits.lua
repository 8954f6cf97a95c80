-- Suspended tasks. `awaits` has the numbers of the steps that one is waiting for. It is woken when
-- any of them can end, and it is the next run that ends it.
local signals = require('lib.signals')
local states = require('lib.states')
local steps = require('lib.steps')
local tasks = require('lib.tasks')
local util = require('lib.util')

local waits = {}

function waits.is_due(ctx, step)
  return step.due ~= nil and step.due <= ctx.now
end

-- A map that has children still to make needs its parent too.
local function can_go_on(ctx, task, step)
  if not step or step.ended or waits.is_due(ctx, step) then return true end
  if step.kind == 'map' then return step.made < step.children or step.finished == step.children end
  return step.kind == 'receive' and signals.has_any(ctx, task, step.name)
end

-- A sleeping task is `scheduled`. Any other is `blocked`, with its time-out among the deadlines.
function waits.suspend(ctx, task, numbers)
  local due, is_asleep = nil, false
  for _, number in ipairs(numbers) do
    local step = steps.at(ctx, task, number)
    if can_go_on(ctx, task, step) then return states.push_back(ctx, task) end
    due, is_asleep = util.earlier(due, step.due), is_asleep or step.kind == 'sleep'
  end
  if is_asleep then
    tasks.set(ctx, task, 'due', due)
    states.push_when_due(ctx, task, 'scheduled')
  else
    states.move(ctx, task, 'blocked', nil, task.created)
    if due then ctx:write('ZADD', ctx.keys.deadlines, due, task.id) end
  end
  tasks.set(ctx, task, 'awaits', numbers)
end

function waits.wake_if_ready(ctx, task)
  for _, number in ipairs(task.extra.awaits or {}) do
    if can_go_on(ctx, task, steps.at(ctx, task, number)) then return states.push_back(ctx, task) end
  end
end

function waits.cut_sleeps_short(ctx, task)
  for _, number in ipairs(task.extra.awaits or {}) do
    local step = steps.at(ctx, task, number)
    if step and step.kind == 'sleep' then
      step.due = ctx.now
      steps.save(ctx, task, step)
    end
  end
end

return waits
