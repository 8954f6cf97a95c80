-- A worker's sign of life, and its share of the upkeep: recovery, trimming, the chart.
-- Takes: worker, profile, lease, connected_for, retention, last_chance (crashes), and maybe stopping and schedules.
-- Returns: joined, held (id, token, cancel), recovered (worker, tasks), has_chores, and maybe
-- next_tick and lacks_schedules.
--! use fleet history

write_even_if_full()
local me = input.worker
local joined = call('HEXISTS', key.profiles, me) == 0
if joined then register_worker(me, input.profile) end
call('ZADD', key.workers, NOW_TEXT, me)
if input.stopping then call('SADD', key.stopping, me) end

-- After an outage everyone looks dead, so only silence that this worker witnessed counts.
local function find_dead()
  if input.connected_for < math.min(DEAD_AFTER, input.lease) then return nil end
  local cutoff = NOW - math.min(DEAD_AFTER, input.lease)
  local silent = call('ZRANGEBYSCORE', key.workers, '-inf', cutoff, 'WITHSCORES')
  local sees_subscriptions = #silent > 0 and is_subscribed(me)
  for i = 1, #silent, 2 do
    local worker, silence = silent[i], math.min(NOW - silent[i + 1], input.connected_for)
    local profile = call('HGET', key.profiles, worker)
    local lease = profile and cjson.decode(profile).lease or input.lease
    if silence >= lease or (silence >= DEAD_AFTER and sees_subscriptions and not is_subscribed(worker)) then
      return worker
    end
  end
end

local dead, recovered = find_dead(), nil
if dead then
  local has_crashed = call('SISMEMBER', key.stopping, dead) == 0
  recovered = {worker = dead, tasks = (retire_worker(dead, has_crashed))}
end
local has_chores = settle_and_trim(input.retention) or dead ~= nil
sample_depth()
ring_bells()

local held = {}
for i, task in ipairs(held_by(me)) do
  held[i] = {id = task.id, token = task.run.token, cancel = task.extra.cancel}
end

local next_tick, lacks_schedules = score_at(family.ticks .. 'api', 0), false
for _, name in ipairs(input.schedules or {}) do
  next_tick = earlier(next_tick, tonumber(call('ZSCORE', family.ticks .. 'code', name)))
  lacks_schedules = lacks_schedules or call('HEXISTS', key.schedules, name) == 0
end

return reply({joined = joined, held = held, recovered = recovered, has_chores = has_chores,
              next_tick = next_tick, lacks_schedules = lacks_schedules})
