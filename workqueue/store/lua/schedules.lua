-- Reads schedules. Takes: maybe names, and maybe due (adds those set over the API that are due).
-- With neither it reads all. Returns: schedules (name, next, and the stored fields).
--! use base

local names = input.names or {}
if input.due then
  for _, name in ipairs(call('ZRANGEBYSCORE', family.ticks .. 'api', '-inf', NOW, 'LIMIT', 0, 100)) do
    names[#names + 1] = name
  end
elseif not input.names then
  names = call('HKEYS', key.schedules)
end

local schedules = {}
for i, stored_schedule in ipairs(read_many('HMGET', key.schedules, names)) do
  if stored_schedule then
    local schedule = cjson.decode(stored_schedule)
    schedule.name = names[i]
    schedule.next = tonumber(call('ZSCORE', family.ticks .. schedule.source, names[i]))
    schedules[#schedules + 1] = schedule
  end
end
return reply({schedules = schedules})
