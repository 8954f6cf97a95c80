-- The commonest enqueue: new tasks with no option that a script must act on. It stores what
-- enqueue.lua would, in a third of the time.
-- Takes: runs (queue, type, count and maybe retries) of like tasks, and each task's id and body.
-- Returns: is_unusual, having made none, if they need enqueue.lua.
local cleared = require('lib.cleared')
local format = require('lib.format')
local permissions = require('lib.permissions')
local priorities = require('lib.priorities')
local util = require('lib.util')
local wakeups = require('lib.wakeups')

local ctx = ...
local keys, args, runs = ctx.keys, ctx.args, ctx.input.runs
-- Only those that store the tasks, or come between two that do.
permissions.check_commands(ctx, {RPUSH = 1, HINCRBY = 1, HDEL = 1, DEL = 1, EXISTS = 1, HSET = 1})
if not ctx.stored_format then ctx:call('HSET', keys.meta, 'format', format.VERSION) end
for _, run in ipairs(runs) do
  -- A key that is no list fails here, not halfway. The first queue's fails before any task is stored.
  if run.queue ~= runs[1].queue then ctx:call('LLEN', keys.list(run.queue)) end
  local is_new = ctx:call('SADD', keys.queues, run.queue) == 1
  if is_new and (priorities.queue_of(run.queue) ~= run.queue or ctx:call('SCARD', keys.queues) > util.MAX_QUEUES) then
    ctx:call('SREM', keys.queues, run.queue)
    return {is_unusual = true}
  end
end

local ids, statuses, records, at = {}, {}, {}, 2
for i = 2, #args, 2 do ids[i / 2] = args[i] end
for _, status in ipairs(ctx:read_many('HMGET', keys.statuses, ids)) do
  if status then return {is_unusual = true} end
end

for _, run in ipairs(runs) do
  local queue, task_type, retries, entries = run.queue, run.type, run.retries or '-', {}
  for i = 1, run.count do
    local id, body, ready_at = args[at], args[at + 1], format.next_ready_at(ctx)
    entries[i] = format.entry(id, ready_at, ctx.now_text, retries, '', body)
    statuses[at - 1], statuses[at] = id, format.listed_status(format.PLAIN, queue, ready_at, task_type)
    records[at - 1], records[at] = id, format.record(ready_at, task_type, retries, #body, ctx.now_text, '')
    at = at + 2
  end
  cleared.check_after_push(ctx, queue, run.count, ctx:call('RPUSH', keys.list(queue), unpack(entries)))
  wakeups.notify(ctx, queue)
end
ctx:call('HSET', keys.bodies, unpack(args, 2))
ctx:call('HSET', keys.records, unpack(records))
ctx:call('HSET', keys.statuses, unpack(statuses))
return {}
