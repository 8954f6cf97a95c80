-- What a task takes from its limits' buckets, and gives back.
--
-- A run has a slot in each; `slot` lists them, the first by its wait set's name. Under an ordered
-- limit the task also has the bucket's `turn`, from its first claim until it ends.
local buckets = require('lib.buckets')
local tasks = require('lib.tasks')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local limits = {LATEST_START = 3000}   -- ms after its claim; a worker gives back what it has not started by then

local LONG_RUN = 250   -- ms
local KEEPS_TURN = ' ordered'

function limits.each_slot(slots)
  return string.gmatch(slots, 'limit:[^ |]+')
end

function limits.wait_set_of(task)
  return task.extra.slot and string.match(task.extra.slot, '^%S+')
end

function limits.give_up_turn(ctx, task)
  local bucket = task.extra.turn
  if not bucket then return end
  tasks.set(ctx, task, 'turn', nil)
  ctx:write('HDEL', ctx.keys.turns, bucket)
  wait_sets.wake_sleepers(ctx, bucket)
end

function limits.take_turn(ctx, task, bucket)
  tasks.set(ctx, task, 'turn', bucket)
  ctx:write('HSET', ctx.keys.turns, bucket, task.id)
end

-- A start is booked for the latest moment at which the worker will make it, since the rate must
-- hold between real starts and not just between claims.
local function book_start(ctx, task, bucket)
  local starts, booked = ctx.keys.starts .. bucket.name, util.digits(ctx.now + ctx.fetch.start_within)
  ctx:call('LPUSH', starts, booked)
  ctx:call('LTRIM', starts, 0, bucket.starts - 1)
  ctx:call('PEXPIRE', starts, bucket.window + limits.LATEST_START)
  tasks.set(ctx, task, 'booked', booked)
end

function limits.charge(ctx, task, its_buckets, suffix)
  local names, taken = {}, ctx.fetch.slots_taken
  for i, bucket in ipairs(its_buckets) do
    names[i], taken[bucket.name] = bucket.name, (taken[bucket.name] or 0) + 1
    if bucket.starts then book_start(ctx, task, bucket) end
  end
  if its_buckets[1].limit.ordered then limits.take_turn(ctx, task, names[1]) end
  names[1] = names[1] .. suffix
  tasks.set(ctx, task, 'slot', table.concat(names, ' '))
end

-- Call it after the commit, so that no error before that can leave a slot taken by nobody.
function limits.save_slots(ctx)
  for bucket, count in pairs(ctx.fetch.slots_taken) do ctx:add(ctx.keys.running, bucket, count) end
end

-- For a task that is given back before it has started.
function limits.cancel_booking(ctx, task)
  for bucket in limits.each_slot(task.extra.booked and task.extra.slot or '') do
    ctx:call('LREM', ctx.keys.starts .. bucket, 1, task.extra.booked)
  end
end

-- For a run that was taken for lost.
function limits.restore_slots(ctx, task, slots)
  tasks.set(ctx, task, 'slot', slots)
  for bucket in limits.each_slot(slots or '') do ctx:add(ctx.keys.running, bucket, 1) end
end

-- Holds back the task's bucket of the limit with this name, or of each of its limits.
function limits.pause(ctx, task, length, name)
  local wanted = name and buckets.name_for(name) .. ':' or ''
  for bucket in limits.each_slot(task.extra.slot or buckets.name_for(task.type)) do
    if string.sub(bucket .. ':', 1, #wanted) == wanted then
      ctx:call('ZADD', ctx.keys.pauses, 'GT', util.digits(ctx.now + length + 1), bucket)
    end
  end
  ctx.in_use = nil
end

function limits.forget_past_pauses(ctx)
  ctx:call('ZREMRANGEBYSCORE', ctx.keys.pauses, '-inf', ctx.now_text)
end

local function free(ctx, slots)
  for bucket in limits.each_slot(slots) do
    if ctx:call('HINCRBY', ctx.keys.running, bucket, -1) <= 0 then ctx:write('HDEL', ctx.keys.running, bucket) end
    wait_sets.wake_sleepers(ctx, bucket)
  end
end

local function take_slots_from(ctx, task)
  local slots = task.extra.slot
  tasks.set(ctx, task, 'slot', nil)
  tasks.set(ctx, task, 'booked', nil)
  return slots
end

-- After a long run, the thread that comes free goes to the values that have arrived meanwhile.
function limits.free_slots(ctx, task)
  if ctx.now - task.lease.started > LONG_RUN then
    wait_sets.open(ctx, task.queue, limits.wait_set_of(task)).goes_behind = true
  end
  free(ctx, take_slots_from(ctx, task))
end

-- For a run that goes on after its attempt is over. The slots stay with its worker.
function limits.linger(ctx, task)
  if not task.extra.slot then return end
  local slots = take_slots_from(ctx, task) .. (task.extra.turn and KEEPS_TURN or '')
  ctx:write('HSET', ctx.keys.lingering .. task.lease.worker, task.id .. ' ' .. task.lease.token, slots)
end

-- Each is a Held (protocol.py).
function limits.lingering_runs(ctx, worker)
  local stored, runs = ctx:call('HGETALL', ctx.keys.lingering .. worker), {}
  for i = 1, #stored, 2 do
    local id, token = string.match(stored[i], '^(%S+) (%S+)$')
    local keeps_turn = string.sub(stored[i + 1], -#KEEPS_TURN) == KEEPS_TURN
    runs[#runs + 1] = {id = id, token = token, is_over = true, keeps_turn = keeps_turn}
  end
  return runs
end

function limits.end_lingering(ctx, worker, id, token)
  local slots = ctx:call('HGET', ctx.keys.lingering .. worker, id .. ' ' .. token)
  if not slots then return end
  ctx:write('HDEL', ctx.keys.lingering .. worker, id .. ' ' .. token)
  free(ctx, slots)
end

return limits
