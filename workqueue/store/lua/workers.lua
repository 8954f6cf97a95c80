-- The live workers.
-- Returns: workers (id, profile, seen, stopping, and running: id, type, queue, started).
--! use records liveness

local MOST_SHOWN = 200

local workers = live_workers()
for _, worker in ipairs(workers) do
  worker.stopping = call('SISMEMBER', key.stopping, worker.id) == 1
  for _, task in ipairs(load_tasks(call('SRANDMEMBER', family.held .. worker.id, MOST_SHOWN))) do
    if task and task.run then
      worker.running = worker.running or {}
      table.insert(worker.running,
        {id = task.id, type = task.type, queue = task.queue, started = tonumber(task.run.started)})
    end
  end
end
return reply({workers = workers})
