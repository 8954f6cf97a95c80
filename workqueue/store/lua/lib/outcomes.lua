-- How a task ended, for the tasks that wait for it: its result, or else `!` and the JSON of an error.
local attempts = require('lib.attempts')

local outcomes = {}

function outcomes.is_failure(outcome)
  return string.sub(outcome, 1, 1) == '!'
end

local function canceled(reason)
  return '!' .. cjson.encode({error = reason, is_canceled = true})
end

function outcomes.deleted(id)
  return canceled('task ' .. id .. ' was deleted')
end

-- For a task that has failed or was canceled, though it may have been retried since.
function outcomes.failure_of(ctx, task, is_brief)
  local last = not task.extra.reason and attempts.last(ctx, task)
  if not last then return canceled(task.extra.reason or 'canceled') end
  local traceback = not is_brief and last.traceback or nil
  return '!' .. cjson.encode({error = last.error, traceback = traceback, group = task.extra.group})
end

-- Keeps it for the task's dependents, whatever becomes of the task.
function outcomes.pin(ctx, reference, outcome)
  ctx:add(ctx.keys.meta, 'bytes:pinned', #outcome - ctx:call('HSTRLEN', ctx.keys.pinned, reference))
  ctx:write('HSET', ctx.keys.pinned, reference, outcome)
  ctx.bytes_handled = ctx.bytes_handled + #outcome
end

return outcomes
