-- The last lines that a task has logged, each a JSON string on a line of its own.
local tasks = require('lib.tasks')

local logs = {}

local MAX_BYTES = 16 * 1024

function logs.append(ctx, task, lines)
  local before = task.extra.logs and ctx:call('HGET', ctx.keys.logs, task.id) or ''
  local text = before .. lines
  if #text > MAX_BYTES then text = string.sub(text, string.find(text, '\n', #text - MAX_BYTES, true) + 1) end
  ctx:write('HSET', ctx.keys.logs, task.id, text)
  tasks.set(ctx, task, 'logs', true)
  tasks.touch(ctx, task)
  task.size = task.size + #text - #before
end

return logs
