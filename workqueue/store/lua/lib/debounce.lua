-- A debounced enqueue replaces the task that holds its key, if that has never started, or else that
-- task's follow-up.
local deadlines = require('lib.deadlines')
local states = require('lib.states')
local tasks = require('lib.tasks')
local unique = require('lib.unique')

local debounce = {}

local MAX_PERIODS = 10
-- A client sends an enqueue again if the reply is lost, and by then a later one may have come. So
-- each leaves a receipt, which lasts one or two of these spans: far longer than a client waits.
local RECEIPT_SPAN = 60 * 1000

local function receipts(ctx, spans_ago)
  return ctx.keys.receipts .. (math.floor(ctx.now / RECEIPT_SPAN) - spans_ago)
end

-- The id of the task that this very enqueue has made or replaced already.
function debounce.receipt_for(ctx, new)
  return ctx:call('HGET', receipts(ctx, 0), new.id) or ctx:call('HGET', receipts(ctx, 1), new.id) or nil
end

function debounce.leave_receipt(ctx, new)
  ctx:call('HSET', receipts(ctx, 0), new.id, new.same_as or new.id)
  ctx:call('PEXPIRE', receipts(ctx, 0), 2 * RECEIPT_SPAN - ctx.now % RECEIPT_SPAN)
end

function debounce.replaceable(ctx, holder)
  local has_started = holder.state == 'active' or holder.extra.attempts or holder.extra.interrupted or
    holder.extra.steps
  return unique.follow_up_of(ctx, holder) or not has_started and holder or nil
end

function debounce.replace(ctx, task, new)
  task.body, task.size, task.retries = new.body, #new.body, new.retries or '-'
  tasks.touch(ctx, task)
  ctx:write('HSET', ctx.keys.bodies, task.id, task.body)
  deadlines.stop(ctx, task)
  tasks.set(ctx, task, 'expires', new.expires)
  local due = math.min(states.due_after(ctx, new.debounce), task.created + MAX_PERIODS * new.debounce)
  if task.state == 'pending' and due <= ctx.now then
    -- It keeps its place in the queue, where its entry still has the old body.
    tasks.set(ctx, task, 'replaced', true)
    return deadlines.start(ctx, task, ctx.now)
  end
  tasks.set(ctx, task, 'due', math.max(due, ctx.now))
  if task.state ~= 'blocked' then states.push_when_due(ctx, task, 'scheduled') end
end

function debounce.follow(ctx, task, holder)
  tasks.set(ctx, holder, 'follow_up', task.id)
  tasks.set(ctx, task, 'follows', holder.id)
  states.move(ctx, task, 'blocked', nil, task.created)
end

return debounce
