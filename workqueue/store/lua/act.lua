-- An operator's action on tasks. Takes: action (cancel, retry or delete), ids, and maybe only_state.
-- Returns: answers, for the ids that this step reached; has_more dependency work; and untidy, the
-- queues whose head is stale. An answer is `done`, `unknown`, the state that forbids the action, or
-- one of the words below.
local deadlines = require('lib.deadlines')
local dependencies = require('lib.dependencies')
local endings = require('lib.endings')
local entries = require('lib.entries')
local format = require('lib.format')
local history = require('lib.history')
local revival = require('lib.revival')
local states = require('lib.states')
local tasks = require('lib.tasks')
local unique = require('lib.unique')
local waits = require('lib.waits')
local wakeups = require('lib.wakeups')

local ctx = ...
local actions = {}

function actions.cancel(task)
  if format.ENDED[task.state] then return task.state end
  local reason = task.extra.steps and 'canceled while it was waiting to go on' or 'canceled before it ran'
  return endings.cancel_or_tell(ctx, task, reason) and 'asked'
end

function actions.retry(task)
  if task.state == 'scheduled' or task.state == 'retry' then
    deadlines.lift(ctx, task)
    waits.cut_sleeps_short(ctx, task)
    tasks.set(ctx, task, 'revoked', nil)
    return states.push_back(ctx, task)
  end
  if task.state ~= 'failed' and task.state ~= 'canceled' then return task.state end
  if task.extra.unique then
    if unique.holder(ctx, task.type, task.extra.unique) then return 'duplicate' end
    unique.hold(ctx, task)
  end
  revival.revive(ctx, task)
  return task.extra.parents and 'linking'   -- done, unless a parent cancels it again
end

function actions.delete(task)
  if task.state == 'active' then return 'active' end
  history.purge(ctx, task, 'was deleted')
end

ctx:write_even_if_full()
local answers = {}
for i, id in ipairs(ctx.input.ids) do
  local task = tasks.load(ctx, id)
  if not task or task.state ~= (ctx.input.only_state or task.state) then
    answers[i] = task and task.state or 'unknown'
  else
    answers[i] = actions[ctx.input.action](task) or 'done'
  end
  if ctx:step_is_full() then break end
end
local has_more = dependencies.commit_and_resolve(ctx)
local untidy = entries.drop_stale_heads(ctx)
wakeups.send(ctx)
return {answers = answers, has_more = has_more, untidy = untidy}
