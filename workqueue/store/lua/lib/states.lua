-- Moves between states. Each takes a task out of one place and puts it in another, so a task is
-- always in exactly one. Nothing reaches Redis before commit().
--! use entries bells chores watchers

local KEPT_OVERHEAD = 450   -- bytes that Redis spends on a kept task beyond its JSON

local touched_groups = {}

-- A crowd is tasks that share a state, a queue and a run. A loaded task is a crowd of one.
local function leave(crowd, ids)
  local state = crowd.state
  if state == 'pending' then return end
  tally(state, crowd.queue, -#ids)
  if state == 'active' then return later_for_each(ids, 'SREM', family.held .. crowd.run.worker) end
  later_for_each(ids, 'ZREM', key[state])
  if ENDED[state] then tally('bytes', state, -crowd.run.weight * #ids) end
end

local function enter(state, queue, ids, run, score)
  tally(state, queue, #ids)
  if state == 'active' then return later_for_each(ids, 'SADD', family.held .. run.worker) end
  later_for_each(ids, 'ZADD', key[state], score or run.ended)
  if ENDED[state] then
    tally('bytes', state, run.weight * #ids)
    if state ~= 'canceled' then tally('total-' .. state, queue, #ids) end
  end
end

-- For tasks that are not marked, and (if pending) have been popped from their list.
local function move_crowd(crowd, state, run)
  leave(crowd, crowd.ids)
  enter(state, crowd.queue, crowd.ids, run)
  later_for_each(crowd.ids, 'HSET', key.places, nil, place_line(state, crowd.queue, run.line))
end

local function leave_state(task)
  touch(task)
  if task.state == 'new' then return end
  local extra = task.extra
  if extra.lane then
    quit_lane(task)
    later('ZREM', family.parked .. task.queue, task.id)
  elseif task.state == 'pending' and not task.popped then
    later('SADD', family.stale .. task.queue, task.id .. ' ' .. task.stamp)
  elseif extra.slot then
    free_slot(task)
  elseif extra.group then
    later('ZREM', family.group .. extra.group, task.id)
    touched_groups[extra.group] = true
    set_extra(task, 'group', nil)
  end
  leave(task, {task.id})
  task.run = false
end

local function move(task, state, run, score)
  leave_state(task)
  task.state, task.run = state, run or false
  enter(state, task.queue, {task.id}, run, score)
end

local function ended_run(run, size)
  local weight = math.ceil(size + KEPT_OVERHEAD)
  if not run then return new_run('-', '-', '-', NOW_TEXT, weight) end
  return new_run(run.worker, '-', run.started, NOW_TEXT, weight)
end

local function become_pending(task)
  leave_state(task)
  task.state = 'pending'
  if task.extra.due then set_extra(task, 'due', nil) end
end

local function append_to_list(task)
  task.state, task.stamp = 'pending', new_stamp()
  if task.position then
    call('LSET', queue_key(task.queue), task.position, entry_for(task))
    task.position, task.adopted = nil, true
  else
    later('RPUSH', queue_key(task.queue), entry_for(task))
  end
  queues_to_ring[task.queue] = true
end

local function push_back(task)
  become_pending(task)
  append_to_list(task)
end

-- The task must be in a lane already, or have been popped from its list.
local function park(task, lane_name)
  if task.extra.lane then
    quit_lane(task)
  else
    later('ZADD', family.parked .. task.queue, task.stamp, task.id)
  end
  return join_lane(task, lane_name)
end

-- Returns a claimed task to where it was taken from. Call it on the newest first.
local function push_front(task)
  local bucket = task.extra.slot
  become_pending(task)
  if bucket then
    park(task, bucket).look_at = NOW_MICROS_TEXT
    lane_news[task.queue] = true
  else
    later('LPUSH', queue_key(task.queue), entry_for(task))
    tally('taken', task.queue, -1)
    queues_to_ring[task.queue] = true
  end
end

-- Queues the task at the tail, or holds it in `waiting_state` until it is due.
local function push_when_due(task, waiting_state)
  local due = task.extra.due
  if not due or due <= NOW then return push_back(task) end
  move(task, waiting_state, nil, due)
  if due <= NOW + SOON then queues_to_ring[task.queue] = true end
end

local function due_after(delay)
  return delay > 0 and NOW + delay + 1 or nil   -- NOW is rounded down, and early is wrong
end

local function free_unique_key(task)
  local digest = task.extra.unique
  if digest and call('HGET', key.unique, digest) == task.id then call('HDEL', key.unique, digest) end
end

-- `detail` is a completed task's result, a failed one's group, or why one was canceled.
-- The watchers of completed tasks are told by the caller, for a whole crowd at once.
local function end_task(task, state, detail)
  if state == 'completed' and detail then task.size = task.size + #detail end
  move(task, state, ended_run(task.run, task.size))
  if state == 'failed' then
    set_extra(task, 'group', detail)
    later('ZADD', family.group .. detail, NOW_TEXT, task.id)
    touched_groups[detail] = true
  elseif state == 'canceled' then
    set_extra(task, 'reason', detail)
  end
  if state ~= 'completed' then tell_watchers({task.id}, state) end
  if task.extra ~= NO_EXTRA then
    free_unique_key(task)
    set_extra(task, 'cancel', nil)
    set_extra(task, 'due', nil)
    if state ~= 'failed' then announce(task, state == 'completed' and state or 'was canceled') end
    if state == 'completed' then unpin_parents(task) end
  end
end

local function commit()
  save_records()
  flush_writes()
  save_lanes()
  for group in pairs(touched_groups) do
    local size = call('ZCARD', family.group .. group)
    if size == 0 then call('ZREM', key.groups, group) else call('ZADD', key.groups, size, group) end
  end
  touched_groups = {}
end
