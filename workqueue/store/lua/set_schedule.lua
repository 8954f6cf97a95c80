-- Stores or removes a schedule. One from the code never replaces one set over the API, and one
-- whose timing is unchanged keeps its next tick, so that a tick missed in a restart is made up.
-- Takes: name, source, and (to store) definition, timing, next and from the code its worker and all
-- that it has declared.
-- Returns: maybe is_full.
local util = require('lib.util')

local MAX_SCHEDULES = 10000
local FORGET_AFTER = 30 * 24 * 3600 * 1000   -- a schedule from the code that nobody has fired

local ctx = ...
local input, keys, name = ctx.input, ctx.keys, ctx.input.name
local known = ctx:call('HGET', keys.schedules, name)
local schedule = known and cjson.decode(known) or {}
local old_ticks = keys.ticks .. (schedule.source or input.source)

ctx:write_even_if_full()
if not input.definition then
  ctx:write('HDEL', keys.schedules, name)
  ctx:write('ZREM', old_ticks, name)
  ctx:write('HDEL', keys.declarers, name)
elseif not known and ctx:call('HLEN', keys.schedules) >= MAX_SCHEDULES then
  return {is_full = true}
elseif input.source == 'api' or schedule.source ~= 'api' then
  local next_tick = schedule.timing == input.timing and ctx:call('ZSCORE', old_ticks, name) or input.next
  schedule.source, schedule.definition, schedule.timing = input.source, input.definition, input.timing
  ctx:write('HSET', keys.schedules, name, cjson.encode(schedule))
  ctx:write('ZREM', old_ticks, name)
  ctx:write('ZADD', keys.ticks .. input.source, next_tick, name)
end

if input.declared then
  ctx:write('HSET', keys.declarers, name, input.worker)
  local declared, ticks = util.set_of(input.declared), keys.ticks .. 'code'
  for _, old in ipairs(ctx:call('ZRANGEBYSCORE', ticks, '-inf', ctx.now - FORGET_AFTER, 'LIMIT', 0, 100)) do
    if not declared[old] then
      ctx:write('HDEL', keys.schedules, old)
      ctx:write('ZREM', ticks, old)
      ctx:write('HDEL', keys.declarers, old)
    end
  end
end
return {}
