-- Which workers may run a type. One that some worker registers goes to no fallback, and it stays
-- reserved for a day after the last such worker has gone, so that a restart fails none of its tasks.
local format = require('lib.format')
local util = require('lib.util')

local handlers = {}

local RESERVED_FOR = 24 * 3600 * 1000

function handlers.reserve(ctx, task_type)
  if task_type == format.ANY_TYPE then return end
  ctx:write('ZADD', ctx.keys.reserved, util.digits(ctx.now + RESERVED_FOR), task_type)
end

function handlers.forget_expired(ctx)
  local types = ctx:call('ZRANGEBYSCORE', ctx.keys.reserved, '-inf', ctx.now_text, 'LIMIT', 0, util.STEP_TASKS)
  for _, task_type in ipairs(types) do
    ctx:write('ZREM', ctx.keys.reserved, task_type)
    if ctx:call('HEXISTS', ctx.keys.handlers, task_type) == 0 then ctx:write('HDEL', ctx.keys.rules, task_type) end
  end
end

-- For a worker that joins (1) or leaves (-1).
function handlers.count(ctx, types, change)
  for _, task_type in ipairs(types) do
    if ctx:call('HINCRBY', ctx.keys.handlers, task_type, change) <= 0 then
      ctx:write('HDEL', ctx.keys.handlers, task_type)
      handlers.reserve(ctx, task_type)
    end
  end
end

local function is_registered(ctx, task_type)
  return ctx:call('HEXISTS', ctx.keys.handlers, task_type) == 1
end

local function reserved_until(ctx, task_type)
  local moment = tonumber(ctx:call('ZSCORE', ctx.keys.reserved, task_type))
  return moment and moment > ctx.now and moment or nil
end

-- Whether a worker that does not register the type takes it. Nobody can register the empty type,
-- so any worker fails such a task.
function handlers.falls_back(ctx, task_type, has_fallback)
  return task_type == format.EMPTY_TYPE or
    (has_fallback and not is_registered(ctx, task_type) and not reserved_until(ctx, task_type))
end

function handlers.takes(ctx, profile, task_type)
  return profile.retries[task_type] ~= nil or
    handlers.falls_back(ctx, task_type, profile.types[#profile.types] == format.ANY_TYPE)
end

-- When one of today's workers may run the type: nil for now, 'inf' for never.
function handlers.opens_at(ctx, task_type)
  if is_registered(ctx, task_type) then return nil end
  if not is_registered(ctx, format.ANY_TYPE) then return 'inf' end
  local moment = reserved_until(ctx, task_type)
  return moment and util.digits(moment * 1000)
end

return handlers
