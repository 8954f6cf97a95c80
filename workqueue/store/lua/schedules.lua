-- Reads schedules. Takes: maybe names, and maybe due (adds those set over the API that are due).
-- With neither it reads all. Returns: schedules (name, next, and the stored fields).
local ctx = ...
local keys, schedules = ctx.keys, {}
local names = ctx.input.names or ctx:call('HKEYS', keys.schedules)
if ctx.input.due then
  for _, name in ipairs(ctx:call('ZRANGEBYSCORE', keys.ticks .. 'api', '-inf', ctx.now, 'LIMIT', 0, 100)) do
    names[#names + 1] = name
  end
end

for i, stored in ipairs(ctx:read_many('HMGET', keys.schedules, names)) do
  if stored then
    local schedule = cjson.decode(stored)
    schedule.name, schedule.next = names[i], tonumber(ctx:call('ZSCORE', keys.ticks .. schedule.source, names[i]))
    schedules[#schedules + 1] = schedule
  end
end
return {schedules = schedules}
