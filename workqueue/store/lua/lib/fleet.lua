-- Workers joining and leaving.
--! use outcomes liveness

local function count_handlers(profile, change)
  for _, queue in ipairs(profile.queues) do
    for _, task_type in ipairs(profile.types) do
      if call('HINCRBY', family.handlers .. queue, task_type, change) <= 0 then
        call('HDEL', family.handlers .. queue, task_type)
      end
    end
    lane_news[queue] = true
  end
end

local function register_worker(worker, profile_json)
  local profile = cjson.decode(profile_json)
  call('HSET', key.meta, 'format', FORMAT)
  call('SADD', key.queues, 'default', unpack(profile.queues))
  call('HSET', key.profiles, worker, profile_json)
  count_handlers(profile, 1)
end

local function held_by(worker)
  local ids, tasks = call('SMEMBERS', family.held .. worker), {}
  for i, task in ipairs(load_tasks(ids)) do
    if task and task.state == 'active' and task.run.worker == worker then
      tasks[#tasks + 1] = task
    else
      call('SREM', family.held .. worker, ids[i])
    end
  end
  return tasks
end

-- Hands back a step's worth of a worker's tasks, and forgets the worker once it holds none.
-- Returns how many it handed back, and whether it is gone.
local function retire_worker(worker, has_crashed)
  local returned, held = 0, held_by(worker)
  hand_back(held, function(task)
    if returned == STEP_TASKS or (returned > 0 and step_is_full()) then return 'stop' end
    returned = returned + 1
    -- One crash from failing, a task waits for its worker to hold nothing else before it starts.
    if has_crashed and not (task.extra.crashes == input.last_chance and #held > 1) then
      set_extra(task, 'crashes', (task.extra.crashes or 0) + 1)
      record_failed_attempt(task, 'its worker died')
    end
  end)
  commit()
  if call('EXISTS', family.held .. worker) == 1 then return returned, false end

  local profile = call('HGET', key.profiles, worker)
  if profile then count_handlers(cjson.decode(profile), -1) end
  call('HDEL', key.profiles, worker)
  call('SREM', key.stopping, worker)
  call('ZREM', key.workers, worker)
  call('DEL', family.bell .. '@' .. worker)
  return returned, true
end
