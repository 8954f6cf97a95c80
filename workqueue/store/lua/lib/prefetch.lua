-- Tasks that a worker has claimed ahead. They are `active` here, but users see them as pending.
--
-- To tell Redis of each start would cost what prefetching saves, so it is worked out. The token of
-- a fetch that may claim ahead is "number+slots", and a worker starts its tasks in order.
local tasks = require('lib.tasks')

local prefetch = {}

local LONGEST = 250   -- ms; a worker gives back what it has not started, well before this

local function is_recent_prefetch(ctx, lease)
  return string.find(lease.token, '+', 1, true) and ctx.now - lease.started < LONGEST
end

local function fetch_number(task)
  return tonumber(string.match(task.lease.token, '^%d+')) or 0
end

local function starts_before(a, b)
  if a.lease.token ~= b.lease.token then return fetch_number(a) < fetch_number(b) end
  return a.ready_at < b.ready_at
end

-- The worker's tasks that have not started, by id.
function prefetch.unstarted(ctx, worker)
  ctx.unstarted = ctx.unstarted or {}
  if ctx.unstarted[worker] then return ctx.unstarted[worker] end
  local held, unstarted, newest = {}, {}, nil
  for _, task in ipairs(tasks.load_many(ctx, ctx:call('SMEMBERS', ctx.keys.held .. worker))) do
    if task and task.state == 'active' then
      held[#held + 1] = task
      if is_recent_prefetch(ctx, task.lease) and (not newest or starts_before(newest, task)) then newest = task end
    end
  end
  if newest then
    table.sort(held, starts_before)
    for at = string.match(newest.lease.token, '%d+$') + 1, #held do
      unstarted[held[at].id] = is_recent_prefetch(ctx, held[at].lease) and held[at] or nil
    end
  end
  ctx.unstarted[worker] = unstarted
  return unstarted
end

function prefetch.shown_state(ctx, task)
  local may_wait = task.state == 'active' and is_recent_prefetch(ctx, task.lease)
  return may_wait and prefetch.unstarted(ctx, task.lease.worker)[task.id] and 'pending' or task.state
end

return prefetch
