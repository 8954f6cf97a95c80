-- Figures by the minute, for the last day.
--! use entries

local CHART_MINUTES = 24 * 60
local MINUTE = math.floor(NOW / 60000)

local function chart_add(series, amount)
  if amount > 0 then call('HINCRBY', key.chart, MINUTE .. ' ' .. series, amount) end
end

-- Keeps the greatest depth seen in each minute.
local function sample_depth()
  local depth, field = 0, MINUTE .. ' depth'
  for _, queue in ipairs(call('SMEMBERS', key.queues)) do depth = depth + waiting_in(queue) end
  local known = tonumber(call('HGET', key.chart, field))
  if not known or depth > known then call('HSET', key.chart, field, depth) end
  if not known then
    for _, old in ipairs(call('HKEYS', key.chart)) do
      if tonumber(string.match(old, '^%d+')) < MINUTE - CHART_MINUTES then later('HDEL', key.chart, old) end
    end
    flush_writes()
  end
end
