-- A queue's tasks of one priority, other than 0, wait apart in a level named "queue@priority".
-- A level is stored and counted like any queue. Its queue's workers, pause and wake-up list apply
-- to it, and users only ever see that queue's name.
local priorities = {}

-- Also returns the priority, if the name is a level's.
function priorities.queue_of(name)
  local queue, priority = string.match(name, '^([^@]+)@(.+)$')
  return queue or name, tonumber(priority or '')
end

local function is_higher(a, b)
  return (select(2, priorities.queue_of(a)) or 0) > (select(2, priorities.queue_of(b)) or 0)
end

-- The queue itself and its levels in use, highest first.
function priorities.levels_of(ctx, queue)
  if not ctx.levels then
    ctx.levels = {}
    for _, level in ipairs(ctx:call('SMEMBERS', ctx.keys.levels)) do
      local name = priorities.queue_of(level)
      ctx.levels[name] = ctx.levels[name] or {name}
      table.insert(ctx.levels[name], level)
    end
    for _, levels in pairs(ctx.levels) do table.sort(levels, is_higher) end
  end
  return ctx.levels[queue] or {queue}
end

return priorities
