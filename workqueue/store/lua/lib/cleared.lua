-- Noticing that another client has emptied a queue's list, as with DEL.
--
-- `listed:` counts our entries in each list. If that is above 0 when the list has none, the moment
-- is noted, and every listed task of that queue with a ready_at up to then has lost its entry.
-- Whatever is pushed from then on gets a later ready_at, even if Redis's clock is set back.
local tasks = require('lib.tasks')
local util = require('lib.util')

local cleared = {}

-- Format 1 has no such count, and its workers would not keep one up.
function cleared.count(ctx, queue, change)
  if not ctx.is_old_format then ctx:add(ctx.keys.meta, 'listed:' .. queue, change) end
end

local function note(ctx, queue, moment)
  ctx.cleared_at = util.digits(moment)
  ctx:call('HSET', ctx.keys.meta, 'cleared_at', ctx.cleared_at)
  ctx:call('HDEL', ctx.keys.meta, 'listed:' .. queue)
  ctx:call('HSET', ctx.keys.cleared, queue, ctx.cleared_at)
  ctx:delete(ctx.keys.stale .. queue, ctx.keys.wakeup .. queue)
end

-- Call it before a push. `bare` is how many of the list's entries are known not to be ours.
function cleared.check(ctx, queue, bare)
  ctx.checked_lists = ctx.checked_lists or {}
  if ctx.checked_lists[queue] then return end
  ctx.checked_lists[queue] = true
  local has_none = ctx:call('LLEN', ctx.keys.list(queue)) == (bare or 0)
  if has_none and ctx:call('HEXISTS', ctx.keys.meta, 'listed:' .. queue) == 1 then
    note(ctx, queue, ctx.last_ready_at)
  end
end

-- Does the work of check() and count() in one command. Call it after pushing the `count` newest
-- tasks, with the `length` that the list then has.
function cleared.check_after_push(ctx, queue, count, length)
  if ctx.is_old_format then return end
  if ctx:call('HINCRBY', ctx.keys.meta, 'listed:' .. queue, count) > count and length == count then
    note(ctx, queue, ctx.last_ready_at - count)
    cleared.count(ctx, queue, count)
  end
end

-- When the queue's list was found emptied; or 0, if no task is left over from that.
function cleared.when(ctx, queue)
  return ctx.cleared_at and tonumber(ctx:call('HGET', ctx.keys.cleared, queue)) or 0
end

-- For claimed tasks that are about to go back, newest first. Any that was pending before its list
-- was emptied gets a ready_at from just after, so as not to be taken for lost.
function cleared.outlive(ctx, returning)
  local latest = {}
  for i = #returning, 1, -1 do
    local task = returning[i]
    cleared.check(ctx, task.queue)
    latest[task.queue] = latest[task.queue] or cleared.when(ctx, task.queue)
    if tonumber(task.ready_at) <= latest[task.queue] then
      latest[task.queue] = latest[task.queue] + 1
      task.ready_at = util.digits(latest[task.queue])
      tasks.touch(ctx, task)
    end
  end
end

function cleared.has_lost_entry(ctx, task)
  return task.state == 'pending' and not task.extra.lane and tonumber(task.ready_at) <= cleared.when(ctx, task.queue)
end

return cleared
