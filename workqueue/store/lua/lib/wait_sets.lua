-- A wait set holds pending tasks that have left their list. Its name starts with its kind: `type:`
-- when they wait for a worker that can run them, and `limit:` when they wait for a limit or a turn.
--
-- Each queue has an index for each kind, by when to look next. That of `type` lists the wait sets.
-- There may be one `limit` set for each of 100,000 key values, so that index lists rings instead: a
-- ring has the sets whose first task is of one type, and a fetch reads only those that it can use.
local buckets = require('lib.buckets')
local tasks = require('lib.tasks')
local util = require('lib.util')

local wait_sets = {}

-- A set can wait for a slot in a bucket that many others share. Only some are woken for each slot,
-- and the rest look for themselves now and then, in case none of those could use it.
local WOKEN_PER_SLOT = 20
local LONGEST_NAP = 30 * 1000   -- ms

function wait_sets.index(ctx, kind, queue)
  return ctx.keys.wait_sets .. kind .. ':' .. queue
end

function wait_sets.type_set_for(task)
  return 'type:' .. (task.extra.cohort and task.extra.cohort .. ':' or '') .. task.type
end

function wait_sets.is_ring(name)
  return not string.find(name, ':', 1, true)
end

-- From the name of a `type` set or of a ring.
function wait_sets.type_in(name)
  return string.match(name, '[^:]+$')
end

-- Opening a ring has its place in the index worked out afresh, unless `look_at` is set on it.
function wait_sets.ring(ctx, queue, task_type)
  local name = queue .. ' ' .. task_type
  if not ctx.rings[name] then
    ctx.rings[name] = {queue = queue, type = task_type, key = ctx.keys.ring .. name, size_field = 'waiting:' .. name}
  end
  return ctx.rings[name]
end

function wait_sets.key_for(ctx, queue, name)
  return ctx.keys.wait_set .. queue .. ' ' .. name
end

-- Set `look_at` on the result to say when a fetch should next look at it; or `wakes`, for now at the
-- latest; or `goes_behind`, for now at the earliest.
function wait_sets.open(ctx, queue, name)
  local key = wait_sets.key_for(ctx, queue, name)
  local set = ctx.wait_sets[key]
  if set then return set end
  local size = ctx:call('ZCARD', key)
  set = {queue = queue, name = name, key = key, size = size, saved_size = size, kind = string.match(name, '^%a+')}
  local filing = set.kind == 'limit' and size > 0 and ctx:call('HGET', ctx.keys.filed .. queue, name)
  if filing then
    set.filing, set.saved_type, set.is_mixed = filing, string.match(filing, '^%S+'), string.sub(filing, -2) == ' +'
  end
  set.type, ctx.wait_sets[key] = set.saved_type, set
  return set
end

-- Tasks are read in growing chunks. Once the caller has moved one away, it gets the next.
function wait_sets.first_task(ctx, set)
  while set.size > 0 do
    local task = set.tasks and set.tasks[set.at]
    if task and task.extra.lane == set.name then return task end
    if task then
      set.at = set.at + 1
    else
      local ids = ctx:call('ZRANGE', set.key, 0, math.min(set.tasks and 2 * #set.tasks or 0, 32))
      set.tasks, set.at = tasks.load_indexed(ctx, set.key, ids), 1
      set.size = #ids > 0 and set.size - (#ids - #set.tasks) or 0
      if set.tasks[1] then return set.tasks[1] end
    end
  end
end

function wait_sets.remove(ctx, task)
  local set = wait_sets.open(ctx, task.queue, task.extra.lane)
  set.size, set.wakes = set.size - 1, true
  ctx:write('ZREM', set.key, task.id)
  ctx:write('ZREM', ctx.keys.held_back .. task.queue, task.id)
  tasks.set(ctx, task, 'lane', nil)
  task.extra.sorted_by = nil
end

-- The task must be in another wait set, or have left its list. Returns the wait set.
function wait_sets.add(ctx, task, name)
  if task.extra.lane then wait_sets.remove(ctx, task) end
  local set = wait_sets.open(ctx, task.queue, name)
  if set.size == 0 then
    set.type, set.is_mixed, set.look_at = task.type, false, task.ready_at
  elseif set.type ~= task.type and not set.is_mixed then
    set.is_mixed, set.wakes = true, true
  end
  set.size = set.size + 1
  ctx:write('ZADD', set.key, task.extra.turn == name and 0 or task.ready_at, task.id)
  ctx:write('ZADD', ctx.keys.held_back .. task.queue, task.ready_at, task.id)
  tasks.set(ctx, task, 'lane', name)
  return set
end

-- For a `limit` set or a ring, until `opens_at`; or if that is infinity, until the bucket has a slot.
function wait_sets.sleep(ctx, sleeper, bucket, opens_at)
  local member = sleeper.name == bucket and sleeper.queue or sleeper.queue .. ' ' .. (sleeper.name or sleeper.type)
  if opens_at == math.huge and sleeper.name and buckets.in_name(sleeper.name) ~= bucket then
    ctx:call('ZADD', ctx.keys.nappers .. bucket, util.digits(ctx.last_ready_at + ctx.fetch.passed_over), member)
    ctx:call('PEXPIRE', ctx.keys.nappers .. bucket, LONGEST_NAP)
    opens_at = ctx.now_micros + LONGEST_NAP * 1000
  elseif opens_at == math.huge then
    ctx:write('SADD', ctx.keys.sleepers .. bucket, member)
  end
  sleeper.look_at = util.score(opens_at)
end

local function wake(ctx, member, bucket)
  local queue, name = string.match(member, '^(%S+) ?(%S*)$')
  if name == '' or not wait_sets.is_ring(name) then
    wait_sets.open(ctx, queue, name == '' and bucket or name).look_at = ctx.now_micros_text
  else
    wait_sets.ring(ctx, queue, name).look_at = nil
  end
  ctx.wait_set_news[queue] = true
end

function wait_sets.wake_sleepers(ctx, bucket)
  local sleepers, nappers = ctx.keys.sleepers .. bucket, ctx.keys.nappers .. bucket
  if not ctx:exists(sleepers, nappers) then return end
  for _, member in ipairs(ctx:call('SMEMBERS', sleepers)) do wake(ctx, member, bucket) end
  ctx:delete(sleepers)
  for _, member in ipairs(ctx:call('ZRANGE', nappers, 0, WOKEN_PER_SLOT - 1)) do
    ctx:write('ZREM', nappers, member)
    wake(ctx, member, bucket)
  end
end

local function reschedule(ctx, index, set)
  if set.size == 0 then return ctx:write('ZREM', index, set.name) end
  if set.look_at then return ctx:write('ZADD', index, set.look_at, set.name) end
  if set.goes_behind then ctx:call('ZADD', index, 'GT', ctx.now_micros_text, set.name) end
  if set.wakes and ctx:call('ZADD', index, 'LT', 'CH', ctx.now_micros_text, set.name) == 1 then
    ctx.wait_set_news[set.queue] = true
  end
end

local function save_in_ring(ctx, set)
  set.tasks = nil
  local first = (set.is_mixed or not set.type) and wait_sets.first_task(ctx, set)
  local task_type = set.size > 0 and (first and first.type or set.type) or nil
  if set.saved_type then
    local ring = wait_sets.ring(ctx, set.queue, set.saved_type)
    ctx:add(ctx.keys.meta, ring.size_field, -set.saved_size)
    if task_type ~= set.saved_type then ctx:write('ZREM', ring.key, set.name) end
  elseif set.saved_size > 0 then
    set.is_mixed = true   -- format 1 did not note whether it is
  end
  if task_type then
    local ring = wait_sets.ring(ctx, set.queue, task_type)
    if task_type ~= set.saved_type then set.wakes, ctx.wait_set_news[set.queue] = true, true end
    ctx:add(ctx.keys.meta, ring.size_field, set.size)
    reschedule(ctx, ring.key, set)
  end
  local filing = task_type and task_type .. (set.is_mixed and ' +' or '')
  if filing ~= set.filing then ctx:write(filing and 'HSET' or 'HDEL', ctx.keys.filed .. set.queue, set.name, filing) end
end

function wait_sets.save(ctx)
  for _, set in pairs(ctx.wait_sets) do
    if set.kind == 'limit' and not ctx.is_old_format then
      save_in_ring(ctx, set)
    else
      if set.saved_size == 0 and set.size > 0 then ctx.wait_set_news[set.queue] = true end
      reschedule(ctx, wait_sets.index(ctx, set.kind, set.queue), set)
    end
  end
  for _, ring in pairs(ctx.rings) do
    local index, first = wait_sets.index(ctx, 'limit', ring.queue), ctx:score_at(ring.key, 0)
    if first then ctx:write('ZADD', index, ring.look_at or util.score(first), ring.type) end
    if not first then ctx:write('ZREM', index, ring.type) end
  end
  ctx.wait_sets, ctx.rings = {}, {}
end

-- When a limit next opens in this queue, in milliseconds.
function wait_sets.next_opening(ctx, queue)
  local opens = ctx:call('ZRANGEBYSCORE', wait_sets.index(ctx, 'limit', queue), '(' .. ctx.now_micros_text, '(inf',
    'WITHSCORES', 'LIMIT', 0, 1)[2]
  return opens and math.ceil(opens / 1000)
end

return wait_sets
