-- Stores or removes a schedule. One from the code never replaces one set over the API, and one
-- whose timing is unchanged keeps its next tick, so that a tick missed in a restart is made up.
-- Takes: name, source, and (to store) definition, timing, next and maybe declared.
-- Returns: maybe is_full.
--! use base

local MOST_SCHEDULES = 10000
local FORGET_AFTER = 30 * 24 * 3600 * 1000   -- a schedule from the code that nobody has fired

write_even_if_full()
local name, known = input.name, call('HGET', key.schedules, input.name)
local schedule = known and cjson.decode(known) or {}
local old_ticks = family.ticks .. (schedule.source or input.source)

if not input.definition then
  call('HDEL', key.schedules, name)
  call('ZREM', old_ticks, name)
elseif not known and call('HLEN', key.schedules) >= MOST_SCHEDULES then
  return reply({is_full = true})
elseif input.source == 'api' or schedule.source ~= 'api' then
  local next_tick = schedule.timing == input.timing and call('ZSCORE', old_ticks, name) or input.next
  schedule.source, schedule.definition, schedule.timing = input.source, input.definition, input.timing
  call('HSET', key.schedules, name, cjson.encode(schedule))
  call('ZREM', old_ticks, name)
  call('ZADD', family.ticks .. input.source, next_tick, name)
end

for _, old in ipairs(call('ZRANGEBYSCORE', family.ticks .. 'code', '-inf', NOW - FORGET_AFTER, 'LIMIT', 0, 100)) do
  if not set_of(input.declared or {})[old] and input.source == 'code' then
    call('HDEL', key.schedules, old)
    call('ZREM', family.ticks .. 'code', old)
  end
end
return reply({})
