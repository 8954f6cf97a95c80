-- An operator's action on tasks. Takes: action (cancel, retry or delete), ids, and maybe the only
-- `states` to act in, `recalls`, and created_by (since an id can be used again).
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
local util = require('lib.util')
local waits = require('lib.waits')
local wakeups = require('lib.wakeups')

local ctx = ...
local actions = {}

function actions.cancel(task)
  if format.ENDED[task.state] then return task.state end
  return endings.cancel_or_tell(ctx, task, endings.cancel_reason(task)) and 'asked'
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

-- A claimed task may not have started. Its worker gives it back if so, which cancels it, or else
-- says that it is too late (see acks.lua).
local function recall(task)
  if task.extra.recall == 'too_late' or ctx.is_old_format then return 'active' end
  tasks.set(ctx, task, 'recall', 'asked')
  wakeups.tell_to_stop(ctx, task)
  return 'recalled'
end

local input = ctx.input
local allowed = input.states and util.set_of(input.states)

local function answer(task)
  local created = task and tonumber(task.created)
  -- One from the future was made before Redis's clock was set back.
  if not task or (created > (input.created_by or created) and created <= ctx.now) then return 'unknown' end
  if not allowed or allowed[task.state] then return actions[input.action](task) or 'done' end
  return task.state == 'active' and input.recalls and allowed.pending and recall(task) or task.state
end

ctx:write_even_if_full()
tasks.load_many(ctx, input.ids)   -- two commands for all, not two for each
local answers = {}
for i, id in ipairs(input.ids) do
  answers[i] = answer(tasks.load(ctx, id))
  if ctx:step_is_full() then break end
end
local has_more = dependencies.commit_and_resolve(ctx)
local untidy = entries.drop_stale_heads(ctx)
wakeups.send(ctx)
return {answers = answers, has_more = has_more, untidy = untidy}
