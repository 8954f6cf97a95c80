-- When a task expires. It has `expires` ms from the moment it is first due and unblocked; 0 is never.
-- One that was `interrupted` in mid-run may always go on.
local tasks = require('lib.tasks')

local deadlines = {}

-- Call it whenever a task goes back to waiting, since the index forgets those that it finds running.
function deadlines.watch(ctx, task)
  if task.extra.deadline then ctx:write('ZADD', ctx.keys.deadlines, task.extra.deadline, task.id) end
end

-- `of_type` is what its function says, for a task that does not say itself.
function deadlines.start(ctx, task, since, of_type)
  local lifetime = task.extra.expires or of_type or 0
  if lifetime == 0 or task.extra.deadline then return end
  tasks.set(ctx, task, 'deadline', since + lifetime)
  deadlines.watch(ctx, task)
end

function deadlines.stop(ctx, task)
  if not task.extra.deadline then return end
  tasks.set(ctx, task, 'deadline', nil)
  ctx:write('ZREM', ctx.keys.deadlines, task.id)
end

function deadlines.lift(ctx, task)
  deadlines.stop(ctx, task)
  tasks.set(ctx, task, 'expires', 0)
end

function deadlines.of(task)
  return not task.extra.interrupted and task.extra.deadline or nil
end

-- For each of these waiting tasks, its deadline as text, or false.
function deadlines.of_each(ctx, ids)
  return ctx:read_many('ZMSCORE', ctx.keys.deadlines, ids)
end

function deadlines.has_passed(ctx, task)
  return (deadlines.of(task) or math.huge) <= ctx.now
end

return deadlines
