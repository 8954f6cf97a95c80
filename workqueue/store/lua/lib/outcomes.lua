-- What becomes of a claimed task.
--! use dependencies chart

local KEPT_ATTEMPTS = 5

local function record_failed_attempt(task, error_text, traceback)
  local number = (task.extra.attempts or 0) + 1
  set_extra(task, 'attempts', number)
  local before, lines = number > 1 and call('HGET', key.attempts, task.id) or '', {}
  for line in string.gmatch(before, '[^\n]+') do lines[#lines + 1] = line end
  lines[#lines + 1] = cjson.encode({
    number = number, worker = task.run.worker, started = tonumber(task.run.started), ended = NOW,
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
    if not cancel_if_asked(task) then push_front(task) end
  end
end

local function is_claimed(crowd, worker, token)
  return crowd.state == 'active' and crowd.run.token == token and crowd.run.worker == worker
end

-- A report has id, token and a verdict: retry, fail, release or progress. Like a completion, it is
-- refused if its token is stale.
local function apply_reports(worker, reports)
  local ids, released, failed = {}, {}, 0
  for i = 1, #reports do ids[i] = reports[i].id end
  for i, task in ipairs(load_tasks(ids)) do
    local report = reports[i]
    if task and not task.is_released and is_claimed(task, worker, report.token) then
      if report.verdict == 'release' then
        if task.extra.booked and not report.has_started then
          call('LREM', family.starts .. task.extra.slot, 1, task.extra.booked)
        end
        task.is_released, released[#released + 1] = true, task
      elseif report.verdict == 'progress' then
        set_extra(task, 'progress', true)
        later('HSET', key.progress, task.id, report.progress)
        tell_watchers({task.id}, 'progress')
      else
        record_failed_attempt(task, report.error, report.traceback)
        if cancel_if_asked(task) then
          -- never retried
        elseif report.verdict == 'fail' then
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
  chart_add('failed', failed)
  commit()
end

-- A completion has a token, the ids that completed under it, their size in all, and maybe results
-- (id -> JSON).
local function apply_completions(worker, completions)
  local completed = 0
  for _, completion in ipairs(completions) do
    local results = completion.results or NO_EXTRA
    for _, crowd in ipairs((crowds_of(completion.ids))) do
      if is_claimed(crowd, worker, completion.token) then
        completed = completed + #crowd.ids
        for _, id in ipairs(completion.results and crowd.ids or NO_EXTRA) do
          if results[id] then later('HSET', key.results, id, results[id]) end
        end
        tell_watchers(crowd.ids, 'completed', completion.results)
        if crowd.is_marked then
          for _, task in ipairs(load_tasks(crowd.ids)) do end_task(task, 'completed', results[task.id]) end
        else
          move_crowd(crowd, 'completed', ended_run(crowd.run, completion.size / #completion.ids))
        end
      end
    end
  end
  chart_add('completed', completed)
end
