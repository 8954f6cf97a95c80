-- A worker that was taken for dead asks about the runs that it still has going. It gets back each
-- task that nobody else has started. Takes: worker, runs (id, token).
-- Returns: answers: `reclaimed`; `contested` if only its success would count; or `void` if it should stop.
local crashes = require('lib.crashes')
local limits = require('lib.limits')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')

local ctx = ...
local me, answers = ctx.input.worker, {}
local is_registered = ctx:call('HEXISTS', ctx.keys.profiles, me) == 1

local function answer(run)
  local task = tasks.load(ctx, run.id)
  if not task then return 'void' end
  local lease, old = crashes.forgive(ctx, task, me, run.token)
  if not lease then return 'void' end
  -- Once a newer run has used a retry or stored a step, what the old one knows is out of date.
  local is_outdated = task.extra.retried ~= old.retried or task.extra.steps ~= old.steps
  if task.state == 'active' or is_outdated or not is_registered then return 'contested' end
  states.move(ctx, task, 'active', lease)
  crashes.forget_lease(ctx, task, lease)
  tasks.set(ctx, task, 'due', nil)
  tasks.set(ctx, task, 'owes_retry', nil)
  -- Its entry is stale now, and one that is written later must not look the same.
  task.ready_at = util.digits(task.ready_at + 1)
  limits.restore_slots(ctx, task, old.slot)
  return 'reclaimed'
end

ctx:write_even_if_full()
for i, run in ipairs(ctx.input.runs) do answers[i] = answer(run) end
states.commit(ctx)
return {answers = answers}
