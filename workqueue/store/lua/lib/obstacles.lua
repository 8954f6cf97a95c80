-- What keeps a task from running, as fields of its view. store/waiting_for.py puts them in words.
local buckets = require('lib.buckets')
local departures = require('lib.departures')
local fleet = require('lib.fleet')
local handlers = require('lib.handlers')
local priorities = require('lib.priorities')
local rules = require('lib.rules')
local tasks = require('lib.tasks')
local util = require('lib.util')

local obstacles = {}

-- The fleet, and what has been found out about it during this call.
local function census(ctx)
  if not ctx.census then
    local live, dead = fleet.live_workers(ctx)
    ctx.census = {live = live, dead = dead, surveys = {}, rules = {}}
  end
  return ctx.census
end

local function last_known_retries(ctx, task)
  local known = census(ctx)
  known.last_profiles = known.last_profiles or departures.last_profiles(ctx, known.live, known.dead)
  for _, json in ipairs(known.last_profiles) do
    local profile = cjson.decode(json)
    if profile.retries[task.type] then return profile.retries[task.type] end
    local was_on_queue = util.set_of(profile.queues)[priorities.queue_of(task.queue)]
    if was_on_queue and handlers.takes(ctx, profile, task.type) then return 0 end
  end
end

-- What the live workers are to a task: whether one serves its queue or `is_stopping` there, whether
-- one takes it as `registered` or by `fallback`, whether all that do are silent, and the retries of its type.
local function survey(ctx, task)
  local found = {}
  for _, worker in ipairs(census(ctx).live) do
    if not worker.queues then
      worker.code = cjson.decode(worker.profile)
      worker.queues = util.set_of(worker.code.queues)
      worker.is_stopping = ctx:call('SISMEMBER', ctx.keys.stopping, worker.id) == 1
    end
    local retries, is_on_queue = worker.code.retries[task.type], worker.queues[priorities.queue_of(task.queue)]
    local takes = is_on_queue and handlers.takes(ctx, worker.code, task.type)
    found.retries = found.retries or retries or takes and 0 or nil
    found.is_served = found.is_served or is_on_queue and not worker.is_stopping or nil
    found.is_stopping = found.is_stopping or takes and worker.is_stopping or nil
    if takes and not worker.is_stopping then
      found.taken_as = retries and 'registered' or 'fallback'
      found.silent_since = ctx.now - worker.seen_at >= fleet.DEAD_AFTER and worker.seen_at or nil
      if not found.silent_since then break end
    end
  end
  found.retries = found.retries or last_known_retries(ctx, task)
  return found
end

function obstacles.add_workers(ctx, view, task)
  local surveys, subject = census(ctx).surveys, task.queue .. ' ' .. task.type
  surveys[subject] = surveys[subject] or survey(ctx, task)
  for name, value in pairs(surveys[subject]) do view[name] = view[name] or value end
  view.is_paused = ctx:call('SISMEMBER', ctx.keys.paused, view.queue) == 1
end

-- When a worker that has died, but has not been recovered, was last heard.
function obstacles.lost_since(ctx, worker)
  for _, dead in ipairs(census(ctx).dead) do
    if dead.id == worker then return dead.seen_at end
  end
end

function obstacles.is_live(ctx, worker)
  return ctx:call('HEXISTS', ctx.keys.profiles, worker) == 1 and not obstacles.lost_since(ctx, worker)
end

-- The first of a pending task's limits that would not let it start now.
function obstacles.closed_limit(ctx, task)
  local rule_of = census(ctx).rules
  rule_of[task.type] = rule_of[task.type] or rules.of(ctx, task.type)
  for _, bucket in ipairs(buckets.of(ctx, task, rule_of[task.type].limits or {})) do
    local limit, room, opens_at = bucket.limit, buckets.room(ctx, bucket, task.id)
    if room == 0 then
      local holder = buckets.turn_holder(ctx, bucket)
      return {
        name = limit.name, key = limit.key, value = limit.key and buckets.value_in(tasks.body(ctx, task), limit),
        rate_limit = bucket.rate_limit, max_running = bucket.max_running,
        opens_at = opens_at < math.huge and opens_at / 1000 or nil, paused_until = buckets.paused_until(ctx, bucket),
        turn_holder = holder ~= task.id and holder or nil,
      }
    end
  end
end

return obstacles
