-- What becomes of a claimed task. Whatever a worker says under a stale token is ignored.
local endings = require('lib.endings')
local states = require('lib.states')
local tasks = require('lib.tasks')
local watchers = require('lib.watchers')

local acks = {}

local KEPT_ATTEMPTS = 5

function acks.record_failed_attempt(ctx, task, error_text, traceback)
  local number = (task.extra.attempts or 0) + 1
  tasks.set(ctx, task, 'attempts', number)
  local before, lines = number > 1 and ctx:call('HGET', ctx.keys.attempts, task.id) or '', {}
  for line in string.gmatch(before, '[^\n]+') do lines[#lines + 1] = line end
  lines[#lines + 1] = cjson.encode({
    number = number, worker = task.lease.worker, started = tonumber(task.lease.started), ended = ctx.now,
    error = error_text, traceback = traceback,
  })
  local after = table.concat(lines, '\n', math.max(1, #lines - KEPT_ATTEMPTS + 1))
  ctx:write('HSET', ctx.keys.attempts, task.id, after)
  task.size = task.size + #after - #before
end

local function cancel_if_asked(ctx, task)
  local was_asked = task.extra.cancel
  if was_asked then endings.cancel(ctx, task, 'canceled while it was running') end
  return was_asked
end

-- Puts claimed tasks back at the head of their queues, in the order they had.
function acks.hand_back(ctx, held, before_each)
  table.sort(held, function(a, b) return a.ready_at > b.ready_at end)
  for _, task in ipairs(held) do
    if before_each and before_each(task) == 'stop' then return end
    if not cancel_if_asked(ctx, task) then states.push_front(ctx, task) end
  end
end

local function is_claimed(status, worker, token)
  return status.state == 'active' and status.lease.token == token and status.lease.worker == worker
end

local function apply_failure(ctx, task, report)
  acks.record_failed_attempt(ctx, task, report.error, report.traceback)
  if cancel_if_asked(ctx, task) then return end
  if report.verdict == 'fail' then return endings.fail(ctx, task, report.group) end
  tasks.set(ctx, task, 'left', report.retries_left)
  tasks.set(ctx, task, 'retried', (task.extra.retried or 0) + 1)
  tasks.set(ctx, task, 'due', states.due_after(ctx, report.delay or 0))
  states.push_when_due(ctx, task, 'retry')
end

-- A report has id, token and a verdict: retry, fail, release or progress.
function acks.apply_reports(ctx, worker, reports)
  local ids, released = {}, {}
  for i = 1, #reports do ids[i] = reports[i].id end
  for i, task in ipairs(tasks.load_many(ctx, ids)) do
    local report = reports[i]
    if task and not task.is_released and is_claimed(task, worker, report.token) then
      if report.verdict == 'release' then
        if task.extra.booked and not report.has_started then
          ctx:call('LREM', ctx.keys.starts .. task.extra.slot, 1, task.extra.booked)
        end
        task.is_released, released[#released + 1] = true, task
      elseif report.verdict == 'progress' then
        tasks.set(ctx, task, 'progress', true)
        ctx:write('HSET', ctx.keys.progress, task.id, report.progress)
        watchers.notify(ctx, {task.id}, 'progress')
      else
        apply_failure(ctx, task, report)
      end
    end
  end
  acks.hand_back(ctx, released)
  states.commit(ctx)
end

-- A completion has a token, the ids that completed under it, their size in all, and maybe results.
function acks.apply_completions(ctx, worker, completions)
  for _, completion in ipairs(completions) do
    local outcome = {size = completion.size / #completion.ids, results = completion.results}
    for _, batch in ipairs((tasks.batches(ctx, completion.ids))) do
      if is_claimed(batch, worker, completion.token) then endings.finish(ctx, batch, 'completed', outcome) end
    end
  end
end

return acks
