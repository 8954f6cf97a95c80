-- What is remembered of workers that have gone: which of them died, and what their code said.
local departures = {}

local DAY = 24 * 3600 * 1000
local DEATHS_KEPT, DEATHS_KEPT_FOR, PROFILES_KEPT_FOR = 50, DAY, 30 * DAY

-- The fields of a DeadWorker (model/views.py), for one that is still registered.
function departures.death_of(ctx, worker, profile_json)
  local profile = cjson.decode(profile_json)
  return {
    id = worker, host = profile.host, pid = profile.pid, tasks = ctx:call('SCARD', ctx.keys.held .. worker),
    seen_at = tonumber(ctx:call('ZSCORE', ctx.keys.workers, worker)),
  }
end

-- Those whose tasks have been recovered, the latest first.
function departures.deaths(ctx)
  local deaths = {}
  for i, json in ipairs(ctx:call('HVALS', ctx.keys.deaths)) do deaths[i] = cjson.decode(json) end
  table.sort(deaths, function(a, b) return a.seen_at > b.seen_at end)
  return deaths
end

function departures.note_death(ctx, worker)
  local key, profile = ctx.keys.deaths, ctx:call('HGET', ctx.keys.profiles, worker)
  if not profile or ctx:call('HEXISTS', key, worker) == 1 then return end
  for rank, old in ipairs(departures.deaths(ctx)) do
    if rank >= DEATHS_KEPT or old.seen_at < ctx.now - DEATHS_KEPT_FOR then ctx:write('HDEL', key, old.id) end
  end
  ctx:call('HSET', key, worker, cjson.encode(departures.death_of(ctx, worker, profile)))
  ctx:call('PEXPIRE', key, DEATHS_KEPT_FOR)
end

-- Each queue's last worker to leave: its `worker` and when it `left`.
local function last_by_queue(ctx)
  local stored, last = ctx:call('HGETALL', ctx.keys.last_workers), {}
  for i = 1, #stored, 2 do last[stored[i]] = cjson.decode(stored[i + 1]) end
  return last
end

function departures.keep_profile(ctx, worker, queues, profile_json)
  local keys, is_needed = ctx.keys, {}
  ctx:write_each('HSET', keys.last_workers, queues, nil, cjson.encode({worker = worker, left = ctx.now}))
  ctx:write('HSET', keys.last_profiles, worker, profile_json)
  for queue, last in pairs(last_by_queue(ctx)) do
    local is_recent = last.left > ctx.now - PROFILES_KEPT_FOR
    if is_recent then is_needed[last.worker] = true else ctx:write('HDEL', keys.last_workers, queue) end
  end
  for _, id in ipairs(ctx:call('HKEYS', keys.last_profiles)) do
    if not is_needed[id] then ctx:write('HDEL', keys.last_profiles, id) end
  end
  for _, key in ipairs({keys.last_workers, keys.last_profiles}) do ctx:call('PEXPIRE', key, PROFILES_KEPT_FOR) end
end

-- The profiles (JSON) of the last workers on the queues that none of the `live` ones serves.
-- Those of the `dead` that are still registered are the newest.
function departures.last_profiles(ctx, live, dead)
  local is_covered, profiles, wanted = {}, {}, {}
  local function cover(json)
    local is_news = false
    for _, queue in ipairs(cjson.decode(json).queues) do
      is_news, is_covered[queue] = is_news or not is_covered[queue], true
    end
    return is_news
  end
  for _, worker in ipairs(live) do cover(worker.profile) end
  for i = #dead, 1, -1 do profiles[#profiles + 1] = cover(dead[i].profile) and dead[i].profile or nil end
  for queue, last in pairs(last_by_queue(ctx)) do
    if not is_covered[queue] then wanted[last.worker] = true end
  end
  for worker in pairs(wanted) do profiles[#profiles + 1] = ctx:call('HGET', ctx.keys.last_profiles, worker) or nil end
  return profiles
end

return departures
