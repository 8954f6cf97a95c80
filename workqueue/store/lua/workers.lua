-- The live workers. Returns: workers (id, profile, seen_at, stopping, running).
local fleet = require('lib.fleet')
local priorities = require('lib.priorities')
local tasks = require('lib.tasks')

local MAX_SHOWN = 200

local ctx = ...
local workers = fleet.live_workers(ctx)
for _, worker in ipairs(workers) do
  worker.stopping = ctx:call('SISMEMBER', ctx.keys.stopping, worker.id) == 1
  for _, task in ipairs(tasks.load_many(ctx, ctx:call('SRANDMEMBER', ctx.keys.held .. worker.id, MAX_SHOWN))) do
    if task and task.lease then
      worker.running = worker.running or {}
      table.insert(worker.running,
        {id = task.id, type = task.type, queue = priorities.queue_of(task.queue),
         started_at = tonumber(task.lease.started)})
    end
  end
end
return {workers = workers}
