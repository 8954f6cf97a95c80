-- A wait set holds pending tasks that a fetch had to get past. Its name starts with its kind:
-- `type:` when they wait for a worker that can run them, and `limit:` when they wait for a limit.
local tasks = require('lib.tasks')

local wait_sets = {}

function wait_sets.index(ctx, kind, queue)
  return ctx.keys.wait_sets .. kind .. ':' .. queue
end

-- Setting `look_at` on the result says when a fetch should next look at it.
function wait_sets.open(ctx, queue, name)
  local key = ctx.keys.wait_set .. queue .. ' ' .. name
  if not ctx.wait_sets[key] then
    local size = ctx:call('ZCARD', key)
    ctx.wait_sets[key] = {queue = queue, name = name, key = key, size = size, is_new = size == 0,
                          kind = string.match(name, '^%a+')}
  end
  return ctx.wait_sets[key]
end

function wait_sets.remove(ctx, task)
  local set = wait_sets.open(ctx, task.queue, task.extra.lane)
  set.size = set.size - 1
  ctx:write('ZREM', set.key, task.id)
  ctx:write('ZREM', ctx.keys.held_back .. task.queue, task.id)
  tasks.set(ctx, task, 'lane', nil)
end

-- The task must be in another wait set, or have been popped from its list. Returns the wait set.
function wait_sets.add(ctx, task, name)
  if task.extra.lane then wait_sets.remove(ctx, task) end
  local set = wait_sets.open(ctx, task.queue, name)
  set.size = set.size + 1
  ctx:write('ZADD', set.key, task.ready_at, task.id)
  ctx:write('ZADD', ctx.keys.held_back .. task.queue, task.ready_at, task.id)
  tasks.set(ctx, task, 'lane', name)
  return set
end

function wait_sets.save(ctx)
  for _, set in pairs(ctx.wait_sets) do
    local index = wait_sets.index(ctx, set.kind, set.queue)
    if set.size == 0 then
      ctx:write('ZREM', index, set.name)
      ctx:write('SREM', ctx.keys.sleepers .. set.name, set.queue)
    elseif set.look_at or set.is_new then
      ctx:write('ZADD', index, set.look_at or ctx.now_micros_text, set.name)
      local needs_slot = set.look_at == 'inf' and set.kind == 'limit'
      if needs_slot then ctx:write('SADD', ctx.keys.sleepers .. set.name, set.queue) end
      if set.is_new then ctx.wait_set_news[set.queue] = true end
    end
  end
  ctx.wait_sets = {}
end

return wait_sets
