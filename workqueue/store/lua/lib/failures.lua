-- How failed tasks are filed: in groups by cause, each with the bytes that trimming it would free.
--
-- A failed task is kept as `trimmable`, or as `spared` while other tasks wait for it. A failed or
-- canceled dependent also keeps its parents' results, for a retry; `holds` is their bytes at most.
local references = require('lib.references')
local tasks = require('lib.tasks')
local util = require('lib.util')

local failures = {}

local function count_bytes(ctx, task, sign)
  local group, bytes = task.extra.group, sign * task.lease.weight
  local is_trimmable = task.extra.kept_as == 'trimmable'
  local change = ctx.changed_groups[group] or {type = task.type, bytes = 0}
  ctx.changed_groups[group], change.bytes = change, change.bytes + (is_trimmable and bytes or 0)
  if task.extra.kept_as == 'spared' then ctx:add(ctx.keys.meta, 'bytes:spared', bytes) end
end

function failures.keep_as(ctx, task, how)
  local index = ctx.keys.trimmable .. task.extra.group
  count_bytes(ctx, task, -1)
  if task.extra.kept_as == 'trimmable' then ctx:write('ZREM', index, task.id) end
  tasks.set(ctx, task, 'kept_as', how)
  count_bytes(ctx, task, 1)
  if how == 'trimmable' then ctx:write('ZADD', index, task.lease.ended, task.id) end
end

function failures.add(ctx, task, group)
  tasks.set(ctx, task, 'group', group)
  ctx:write('ZADD', ctx.keys.group .. group, task.lease.ended, task.id)
  failures.keep_as(ctx, task, 'trimmable')
end

-- Queues the work of adding up its parents' results, but not for workers of format 1, which lack it.
function failures.weigh_later(ctx, task)
  if not task.extra.parents or task.extra.holds or ctx.is_old_format then return end
  tasks.set(ctx, task, 'holds', 0)
  tasks.set(ctx, task, 'weighed', 0)
  references.add_work(ctx, 'weigh', task)
end

function failures.hold_more(ctx, task, bytes)
  if bytes == 0 then return end
  tasks.set(ctx, task, 'holds', task.extra.holds + bytes)
  ctx:add(ctx.keys.meta, 'bytes:holders', bytes)
  -- The highest score goes first: the largest to a power of 4, and of those the oldest.
  local magnitude = math.floor(math.log(task.extra.holds) / math.log(4))
  ctx:write('ZADD', ctx.keys.holders, util.digits(magnitude * 1e13 - task.lease.ended), task.id)
end

function failures.forget_holdings(ctx, task)
  if not task.extra.holds then return end
  ctx:add(ctx.keys.meta, 'bytes:holders', -task.extra.holds)
  ctx:write('ZREM', ctx.keys.holders, task.id)
  tasks.set(ctx, task, 'holds', nil)
  tasks.set(ctx, task, 'weighed', nil)
end

function failures.remove(ctx, task)
  failures.forget_holdings(ctx, task)
  if not task.extra.group then return end
  failures.keep_as(ctx, task, nil)
  ctx:write('ZREM', ctx.keys.group .. task.extra.group, task.id)
  tasks.set(ctx, task, 'group', nil)
end

local function add_to_score(ctx, index, member, amount)
  if tonumber(ctx:call('ZINCRBY', index, amount, member)) <= 0 then ctx:write('ZREM', index, member) end
end

function failures.save(ctx)
  local keys = ctx.keys
  for group, change in pairs(ctx.changed_groups) do
    local size = ctx:call('ZCARD', keys.group .. group)
    if size == 0 then ctx:write('ZREM', keys.groups, group) else ctx:write('ZADD', keys.groups, size, group) end
    add_to_score(ctx, keys.type_bytes, change.type, change.bytes)
    add_to_score(ctx, keys.group_bytes .. change.type, group, change.bytes)
  end
  ctx.changed_groups = {}
end

return failures
