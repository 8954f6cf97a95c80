-- A step of the migration from stored format 1. `migration`, in meta, says how far it has got.
-- Takes: may_retire, if the caller has seen the registered workers stay dead for long enough; and
-- on its first step, the caller's own `types`.
-- Returns: outcome, which is `done`, `more`, `old_workers` or (unless may_retire) `dead_workers`.
local dependencies = require('lib.dependencies')
local failures = require('lib.failures')
local fleet = require('lib.fleet')
local format = require('lib.format')
local handlers = require('lib.handlers')
local results = require('lib.results')
local states = require('lib.states')
local tasks = require('lib.tasks')
local util = require('lib.util')
local wait_sets = require('lib.wait_sets')

local ctx = ...
local keys = ctx.keys

-- An old worker that stops leaves no trace of its types, and a new one cannot join yet. So they
-- are reserved now, or the first fallback to start would take their tasks.
local function reserve_types(own)
  for _, profile in ipairs(ctx:call('HVALS', keys.profiles)) do
    for _, task_type in ipairs(cjson.decode(profile).types) do own[#own + 1] = task_type end
  end
  for task_type in pairs(util.set_of(own)) do handlers.reserve(ctx, task_type) end
end

local function begin()
  ctx:call('HSET', keys.meta, 'format', format.VERSION, 'migration', '1 0')   -- phase and cursor
  ctx:call('HDEL', keys.meta, 'bytes:pinned')
  for _, queue in ipairs(ctx:call('SMEMBERS', keys.queues)) do
    -- One too many, so that tasks whose entries were removed in the past are looked for once.
    local length = redis.pcall('LLEN', keys.list(queue))
    if type(length) == 'number' then ctx:write('HSET', keys.meta, 'listed:' .. queue, length + 1) end
  end
end

-- Format 1 has each `limit` wait set in the index itself. Saving one moves it to its ring.
local function file_wait_sets()
  for _, queue in ipairs(ctx:call('SMEMBERS', keys.queues)) do
    local index, cursor, has_found = wait_sets.index(ctx, 'limit', queue), '0', false
    repeat
      local page = ctx:call('ZSCAN', index, cursor, 'MATCH', 'limit:*', 'COUNT', util.STEP_TASKS)
      for i = 1, #page[2], 2 do
        ctx:write('ZREM', index, wait_sets.open(ctx, queue, page[2][i]).name)
        has_found = true
      end
      cursor = tostring(page[1])
    until has_found or cursor == '0'
    if has_found then return '1' end
  end
  return '0'
end

local function retire_a_worker()
  local worker = ctx:call('ZRANGE', keys.workers, 0, 0)[1]
  if not worker then return '0' end
  local profile = ctx:call('HGET', keys.profiles, worker)
  for _, queue in ipairs(profile and cjson.decode(profile).queues or {}) do
    ctx:call('UNLINK', keys.handlers .. ':' .. queue)
  end
  fleet.retire(ctx, worker, false)
  return '1'
end

local function for_each_in(index, change)
  return function(cursor)
    local page, ids = ctx:call('ZSCAN', index, cursor, 'COUNT', util.STEP_TASKS), {}
    for i = 1, #page[2], 2 do ids[#ids + 1] = page[2][i] end
    for _, task in ipairs(tasks.load_indexed(ctx, index, ids)) do change(task) end
    return page[1]
  end
end

local function file_result(task)
  if ctx:call('HEXISTS', keys.results, task.id) == 1 then
    states.move(ctx, task, 'completed', results.lease_in('unread', task.lease))
  end
end

local function file_failure(task)
  if task.extra.group and not task.extra.kept_as then failures.keep_as(ctx, task, 'trimmable') end
  failures.weigh_later(ctx, task)
end

local function count_pinned(cursor)
  local page = ctx:call('HSCAN', keys.pins, cursor, 'COUNT', util.STEP_TASKS)
  for i = 1, #page[2], 2 do ctx:add(keys.meta, 'bytes:pinned', ctx:call('HSTRLEN', keys.pinned, page[2][i])) end
  return page[1]
end

-- Each takes a cursor and returns the next, which is 0 at its end.
local PHASES = {
  file_wait_sets, retire_a_worker, for_each_in(keys.completed, file_result),
  for_each_in(keys.failed, file_failure), for_each_in(keys.canceled, file_failure), count_pinned,
}

if ctx.input.types and (ctx.is_old_format or ctx:call('HEXISTS', keys.meta, 'migration') == 1) then
  ctx:write_even_if_full()
  reserve_types(ctx.input.types)
end
if ctx.is_old_format then
  if fleet.live_workers(ctx)[1] then return {outcome = 'old_workers'} end
  if ctx:exists(keys.workers) and not ctx.input.may_retire then return {outcome = 'dead_workers'} end
  ctx:write_even_if_full()
  begin()
  return {outcome = 'more'}
end

local phase, cursor = string.match(ctx:call('HGET', keys.meta, 'migration') or '', '^(%d+) (%d+)$')
if not phase then return {outcome = 'done'} end
ctx:write_even_if_full()
phase = tonumber(phase)
cursor = tostring(PHASES[phase](cursor))
dependencies.commit_and_resolve(ctx)
if cursor == '0' then phase = phase + 1 end
ctx:write(PHASES[phase] and 'HSET' or 'HDEL', keys.meta, 'migration', PHASES[phase] and phase .. ' ' .. cursor)
return {outcome = 'more'}
