-- A task's latest failed attempts, a JSON line each.
local priorities = require('lib.priorities')
local tasks = require('lib.tasks')

local attempts = {}

local KEPT = 5

local function read(ctx, task)
  local text, lines = task.extra.attempts and ctx:call('HGET', ctx.keys.attempts, task.id) or '', {}
  for line in string.gmatch(text, '[^\n]+') do lines[#lines + 1] = line end
  return lines, #text
end

local function write(ctx, task, count, lines, old_size)
  local text = table.concat(lines, '\n', math.max(1, #lines - KEPT + 1))
  ctx:write(count > 0 and 'HSET' or 'HDEL', ctx.keys.attempts, task.id, count > 0 and text or nil)
  tasks.set(ctx, task, 'attempts', count > 0 and count or nil)
  task.size = task.size + #text - old_size
end

-- `failure` has an error, and maybe a traceback, an error_type, and that its handler `runs_on`.
function attempts.add(ctx, task, failure)
  local number, lines, size = (task.extra.attempts or 0) + 1, read(ctx, task)
  lines[#lines + 1] = cjson.encode({
    number = number, worker = task.lease.worker, started = tonumber(task.lease.started), ended = ctx.now,
    error = failure.error, traceback = failure.traceback, error_type = failure.error_type,
    running_under = failure.runs_on and task.lease.token,
  })
  write(ctx, task, number, lines, size)
end

-- For a handler that ran on. It leaves the task's size alone, since the history has counted that.
function attempts.note_return(ctx, task, worker, report)
  local lines = read(ctx, task)
  for at, line in ipairs(lines) do
    local attempt = cjson.decode(line)
    if attempt.worker == worker and attempt.running_under == report.token then
      attempt.running_under, attempt.finished_at = nil, report.has_finished and ctx.now
      lines[at] = cjson.encode(attempt)
      return ctx:write('HSET', ctx.keys.attempts, task.id, table.concat(lines, '\n'))
    end
  end
end

-- A RunningTask (model/views.py).
function attempts.as_running(task)
  local queue = priorities.queue_of(task.queue)
  return {id = task.id, type = task.type, queue = queue, started_at = tonumber(task.lease.started)}
end

function attempts.last(ctx, task)
  local lines = read(ctx, task)
  return lines[1] and cjson.decode(lines[#lines])
end

-- Takes back the one under this lease, which has turned out not to have failed.
function attempts.remove(ctx, task, lease)
  local lines, size = read(ctx, task)
  for at = #lines, 1, -1 do
    local attempt = cjson.decode(lines[at])
    if attempt.worker == lease.worker and attempt.started == tonumber(lease.started) then
      table.remove(lines, at)
      break
    end
    attempt.number = attempt.number - 1
    lines[at] = cjson.encode(attempt)
  end
  write(ctx, task, task.extra.attempts - 1, lines, size)
end

return attempts
