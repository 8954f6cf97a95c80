-- What becomes of a claimed task. Under a stale token only a success can count (see crashes.lua).
local attempts = require('lib.attempts')
local children = require('lib.children')
local cleared = require('lib.cleared')
local crashes = require('lib.crashes')
local deadlines = require('lib.deadlines')
local endings = require('lib.endings')
local format = require('lib.format')
local handlers = require('lib.handlers')
local limits = require('lib.limits')
local logs = require('lib.logs')
local states = require('lib.states')
local tasks = require('lib.tasks')
local waits = require('lib.waits')
local wakeups = require('lib.wakeups')
local watchers = require('lib.watchers')

local acks = {}

local function cancel_if_asked(ctx, task)
  local was_asked = task.extra.cancel or (task.extra.recall == 'asked' and task.has_not_started)
  if was_asked then
    endings.cancel(ctx, task, task.has_not_started and endings.cancel_reason(task) or 'canceled while it was running')
  end
  return was_asked
end

-- Puts claimed tasks back at the head of their queues, in the order they had.
function acks.hand_back(ctx, held, before_each)
  table.sort(held, function(a, b) return a.ready_at > b.ready_at end)
  cleared.outlive(ctx, held)
  for _, task in ipairs(held) do
    if before_each and before_each(task) == 'stop' then return end
    local heeds_starts = task.extra.deadline or task.extra.unique
    if heeds_starts and not task.has_not_started then tasks.set(ctx, task, 'interrupted', true) end
    deadlines.watch(ctx, task)
    if not cancel_if_asked(ctx, task) then states.push_front(ctx, task) end
  end
end

local function apply_failure(ctx, task, report)
  -- The crash is among its attempts already.
  if not (report.is_for_crash and report.verdict == 'retry') then attempts.add(ctx, task, report) end
  tasks.set(ctx, task, 'owes_retry', nil)
  if not report.is_for_crash then tasks.set(ctx, task, 'interrupted', nil) end
  if report.pause then limits.pause(ctx, task, report.pause, report.paused_limit) end
  if report.runs_on then
    limits.linger(ctx, task)
    ctx:write('HSET', ctx.keys.running_on .. task.lease.worker, task.id .. ' ' .. report.token,
      cjson.encode(attempts.as_running(task)))
  end
  if report.failed_maps then children.run_again_on_retry(ctx, task, report.failed_maps) end
  if cancel_if_asked(ctx, task) then return end
  if report.verdict == 'fail' then return endings.fail(ctx, task, report.group) end
  if deadlines.has_passed(ctx, task) then return endings.expire(ctx, task) end
  deadlines.watch(ctx, task)
  tasks.set(ctx, task, 'left', report.retries_left)
  tasks.set(ctx, task, 'retried', (task.extra.retried or 0) + 1)
  tasks.set(ctx, task, 'due', states.due_after(ctx, report.delay or 0))
  states.push_when_due(ctx, task, 'retry')
end

local function apply_news(ctx, task, report)
  if task.extra.recall then tasks.set(ctx, task, 'recall', 'too_late') end
  if report.logs then logs.append(ctx, task, report.logs) end
  if not report.progress then return end
  tasks.set(ctx, task, 'progress', true)
  ctx:write('HSET', ctx.keys.progress, task.id, report.progress)
  watchers.notify(ctx, {task.id}, 'progress')
end

-- A report has id, token and a verdict: retry, fail, release, suspend, news or returned. A release
-- may say that the task `needs_handler`, and a failure that its handler `runs_on`, that it
-- `is_for_crash`, that its limit must `pause`, or name `failed_maps`. A suspension says what it
-- `awaits`, and news may have `progress` and `logs`. A handler that ran on has `returned`.
function acks.apply_reports(ctx, worker, reports)
  local ids, released = {}, {}
  for i = 1, #reports do ids[i] = reports[i].id end
  for i, task in ipairs(tasks.load_many(ctx, ids)) do
    local report = reports[i]
    if report.verdict == 'returned' then
      ctx:write('HDEL', ctx.keys.running_on .. worker, report.id .. ' ' .. report.token)
      if task then attempts.note_return(ctx, task, worker, report) end
    elseif task and not task.is_released and format.is_claimed(task, worker, report.token) then
      if report.verdict == 'release' then
        task.has_not_started = not report.has_started
        if task.has_not_started then limits.cancel_booking(ctx, task) end
        if report.needs_handler then handlers.reserve(ctx, task.type) end
        task.is_released, released[#released + 1] = true, task
      elseif report.verdict == 'suspend' then
        crashes.clear(ctx, task)
        if not cancel_if_asked(ctx, task) then waits.suspend(ctx, task, report.awaits) end
      elseif report.verdict == 'news' then
        apply_news(ctx, task, report)
      else
        apply_failure(ctx, task, report)
      end
    elseif report.verdict ~= 'news' then
      if task then crashes.forgive(ctx, task, worker, report.token) end
      if not report.runs_on then limits.end_lingering(ctx, worker, report.id, report.token) end
    end
  end
  acks.hand_back(ctx, released)
  states.commit(ctx)
end

local function complete_late(ctx, worker, completion, ids)
  states.commit(ctx)
  for i, task in ipairs(tasks.load_many(ctx, ids)) do
    local lease = task and crashes.forgive(ctx, task, worker, completion.token, true)
    if lease then
      if task.state == 'active' then
        wakeups.tell_to_stop(ctx, task)
        limits.linger(ctx, task)
      end
      endings.complete(ctx, task, lease, completion.results)
    end
    limits.end_lingering(ctx, worker, ids[i], completion.token)
  end
  states.commit(ctx)
end

-- A completion has a token, the ids that completed under it, their size in all, and maybe results.
function acks.apply_completions(ctx, worker, completions)
  for _, completion in ipairs(completions) do
    local outcome = {size = completion.size / #completion.ids, results = completion.results}
    for _, batch in ipairs((tasks.batches(ctx, completion.ids))) do
      if format.is_claimed(batch, worker, completion.token) then
        endings.finish(ctx, batch, 'completed', outcome)
      else
        complete_late(ctx, worker, completion, batch.ids)
      end
    end
  end
end

return acks
