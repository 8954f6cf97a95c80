-- Forgetting tasks.
local children = require('lib.children')
local endings = require('lib.endings')
local format = require('lib.format')
local outcomes = require('lib.outcomes')
local references = require('lib.references')
local states = require('lib.states')
local watchers = require('lib.watchers')

local history = {}

local COUNTED = {'completed', 'canceled', 'with_result', 'unread', 'failed', 'spared', 'pinned', 'holders'}

function history.erase(ctx, ids)
  local keys = ctx.keys
  for _, hash in ipairs({keys.statuses, keys.records, keys.bodies, keys.results}) do
    ctx:write_each('HDEL', hash, ids)
  end
end

-- `fate` is what the dependents of a task that has not completed are told.
function history.purge(ctx, task, fate)
  local keys = ctx.keys
  states.leave(ctx, task)
  if task.state ~= 'completed' then
    references.propagate(ctx, task, fate)
  elseif task.extra.pinned and ctx:call('HEXISTS', keys.pins, references.to(task)) == 1 then
    outcomes.pin(ctx, references.to(task), ctx:call('HGET', keys.results, task.id) or 'null')
  end
  if task.extra.child_of and not format.ENDED[task.state] then children.report(ctx, task) end
  references.unpin_parents(ctx, task)
  endings.let_go(ctx, {task})
  watchers.notify(ctx, {task.id}, 'deleted')
  if task.extra.attempts then ctx:write('HDEL', keys.attempts, task.id) end
  if task.extra.progress then ctx:write('HDEL', keys.progress, task.id) end
  if task.extra.logs then ctx:write('HDEL', keys.logs, task.id) end
  if task.extra.stored then ctx:call('UNLINK', keys.steps .. task.id) end
  history.erase(ctx, {task.id})
  ctx.loaded[task.id] = false
end

-- The bytes that each part of the history counts for.
function history.bytes(ctx)
  local fields, bytes = {}, {}
  for i, name in ipairs(COUNTED) do fields[i] = 'bytes:' .. name end
  for i, count in ipairs(ctx:read_many('HMGET', ctx.keys.meta, fields)) do bytes[COUNTED[i]] = tonumber(count or 0) end
  -- Live tasks pin results too, and several tasks can hold one, so each figure is an upper bound.
  bytes.for_retries = math.max(math.min(bytes.pinned, bytes.holders), 0)
  return bytes
end

return history
