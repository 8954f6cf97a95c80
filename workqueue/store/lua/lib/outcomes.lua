-- What becomes of a claimed task.
--! use dependencies chart

local KEPT_ATTEMPTS = 5

local function record_failed_attempt(task, error_text, traceback)
  local number = (task.extra.attempts or 0) + 1
  set_extra(task, 'attempts', number)
  local before, lines = number > 1 and call('HGET', key.attempts, task.id) or '', {}
  for line in string.gmatch(before, '[^\n]+') do lines[#lines + 1] = line end
  lines[#lines + 1] = cjson.encode({
    number = number, worker = task.worker, started = tonumber(task.started), ended = NOW,
    error = error_text, traceback = traceback,
  })
  local after = table.concat(lines, '\n', math.max(1, #lines - KEPT_ATTEMPTS + 1))
  later('HSET', key.attempts, task.id, after)
  task.size = task.size + #after - #before
end

local function cancel_if_asked(task)
  if task.extra.cancel then
    end_task(task, 'canceled', 'canceled while it was running')
    return true
  end
end

-- Puts claimed tasks back at the head of their queues, in the order they had.
local function hand_back(tasks, before_each)
  table.sort(tasks, function(a, b) return a.stamp > b.stamp end)
  for _, task in ipairs(tasks) do
    if before_each and before_each(task) == 'stop' then return end
    if not cancel_if_asked(task) then
      task.started = '-'
      push_front(task)
    end
  end
end

-- A report has id and token. With nothing else it says that the task completed; `verdict` may
-- instead be retry, fail, release or progress. One with a stale token is refused.
local function apply_reports(worker, reports)
  local ids, released, completed, failed = {}, {}, 0, 0
  for i = 1, #reports do ids[i] = reports[i].id end
  local tasks = load_tasks(ids)
  for i = 1, #reports do
    local report, task = reports[i], tasks[i]
    if not task then
      later('SREM', family.held .. worker, report.id)
    elseif task.state == 'active' and task.token == report.token and task.worker == worker then
      local verdict = report.verdict
      if report.settled_retries then task.retries = report.settled_retries end
      if not verdict then
        end_task(task, 'completed', report.result)
        completed = completed + 1
      elseif verdict == 'release' then
        task.token = '-'
        released[#released + 1] = task
      elseif verdict == 'progress' then
        set_extra(task, 'progress', true)
        later('HSET', key.progress, task.id, report.progress)
        tell_watchers(task, 'progress null')
      else
        record_failed_attempt(task, report.error, report.traceback)
        if cancel_if_asked(task) then
          -- never retried
        elseif verdict == 'fail' then
          end_task(task, 'failed', report.group)
          failed = failed + 1
        else
          set_extra(task, 'left', report.retries_left)
          set_extra(task, 'retried', (task.extra.retried or 0) + 1)
          set_extra(task, 'due', due_after(report.delay or 0))
          push_when_due(task, 'retry')
        end
      end
    end
  end
  hand_back(released)
  chart_add('completed', completed)
  chart_add('failed', failed)
end
