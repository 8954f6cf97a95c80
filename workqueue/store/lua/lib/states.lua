-- Moves between states. Each takes a task out of one place and puts it in another, so a task is
-- always in exactly one. Nothing reaches Redis before commit().
--! use entries bells

local KEPT_OVERHEAD = 400   -- bytes that Redis spends on a kept task beyond its JSON

local last_stamp = NOW_MICROS
local just_ended, touched_groups = {}, {}

local function new_stamp()
  last_stamp = last_stamp + 1
  return digits(last_stamp)
end

local function leave_state(task)
  local state = task.state
  if state == 'pending' then
    if task.extra.lane then
      quit_lane(task)
      later('ZREM', family.parked .. task.queue, task.id)
    elseif not task.popped then
      later('SADD', family.stale .. task.queue, task.id .. ' ' .. task.stamp)
    end
  elseif state ~= 'new' then
    tally(state, task.queue, -1)
    if state == 'active' then
      later('SREM', family.held .. task.worker, task.id)
      if task.extra.slot then free_slot(task) end
    else
      later('ZREM', key[state], task.id)
      if ENDED[state] then tally('bytes', state, -task.size - KEPT_OVERHEAD) end
      if task.extra.group then
        later('ZREM', family.group .. task.extra.group, task.id)
        touched_groups[task.extra.group] = true
        set_extra(task, 'group', nil)
      end
    end
  end
  touch(task)
end

local function enter_index(task, state, score)
  leave_state(task)
  task.state = state
  tally(state, task.queue, 1)
  later('ZADD', key[state], score, task.id)
end

local function become_pending(task)
  leave_state(task)
  task.state, task.popped = 'pending', nil
  set_extra(task, 'due', nil)
end

local function push_back(task)
  become_pending(task)
  task.stamp = new_stamp()
  if task.position then
    call('LSET', queue_key(task.queue), task.position, entry_for(task))
    task.position, task.adopted = nil, true
  else
    later('RPUSH', queue_key(task.queue), entry_for(task))
  end
  queues_to_ring[task.queue] = true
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
    park(task, bucket)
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
  enter_index(task, waiting_state, due)
  if due <= NOW + SOON then queues_to_ring[task.queue] = true end
end

local function due_after(delay)
  return delay > 0 and NOW + delay + 1 or nil   -- NOW is rounded down, and early is wrong
end

local function activate(task, worker, token)
  leave_state(task)
  task.state, task.worker, task.token = 'active', worker, token
  task.started, task.ended = NOW_TEXT, '-'
  tally('active', task.queue, 1)
  later('SADD', family.held .. worker, task.id)
end

local function tell_watchers(task, news)
  for watcher in pairs(task.extra.watchers or NO_EXTRA) do
    redis.pcall('PUBLISH', family.inbox .. watcher, task.id .. ' ' .. news)
  end
end

local function free_unique_key(task)
  local digest = task.extra.unique
  if digest and call('HGET', key.unique, digest) == task.id then call('HDEL', key.unique, digest) end
end

-- `detail` is a completed task's result, a failed one's group, or why one was canceled.
local function end_task(task, state, detail)
  if state == 'completed' and detail then
    later('HSET', key.results, task.id, detail)
    task.size = task.size + #detail
  end
  enter_index(task, state, NOW_TEXT)
  task.ended = NOW_TEXT
  tally('bytes', state, task.size + KEPT_OVERHEAD)
  tally('total-' .. state, task.queue, 1)
  if state == 'failed' then
    set_extra(task, 'group', detail)
    later('ZADD', family.group .. detail, NOW_TEXT, task.id)
    touched_groups[detail] = true
  elseif state == 'canceled' then
    set_extra(task, 'reason', detail)
  end
  if task.extra ~= NO_EXTRA then
    free_unique_key(task)
    tell_watchers(task, state .. ' ' .. (state == 'completed' and detail or 'null'))
    set_extra(task, 'watchers', nil)
    set_extra(task, 'cancel', nil)
    set_extra(task, 'due', nil)
  end
  just_ended[#just_ended + 1] = task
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
