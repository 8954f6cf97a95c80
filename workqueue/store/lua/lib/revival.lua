-- Running a failed or canceled task again, with the retries that it began with.
local children = require('lib.children')
local deadlines = require('lib.deadlines')
local dependencies = require('lib.dependencies')
local states = require('lib.states')
local tasks = require('lib.tasks')

local revival = {}

local FORGOTTEN = {'left', 'retried', 'crashes', 'reason', 'progress', 'dropped'}

-- It stays `blocked` until its parents have been looked at, if it has any.
function revival.revive(ctx, task)
  deadlines.lift(ctx, task)
  for _, name in ipairs(FORGOTTEN) do tasks.set(ctx, task, name, nil) end
  ctx:write('HDEL', ctx.keys.progress, task.id)
  if task.extra.steps then tasks.set(ctx, task, 'revivals', (task.extra.revivals or 0) + 1) end
  if task.extra.child_of then children.withdraw_report(ctx, task) end
  if task.extra.parents then dependencies.block(ctx, task) else states.push_back(ctx, task) end
end

return revival
