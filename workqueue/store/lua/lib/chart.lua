-- Figures by the minute, for the last day.
local entries = require('lib.entries')

local chart = {}

local KEPT_MINUTES = 24 * 60

function chart.add(ctx, series, amount)
  ctx:add(ctx.keys.chart, math.floor(ctx.now / 60000) .. ' ' .. series, amount)
end

-- Keeps the greatest depth seen in each minute.
function chart.sample_depth(ctx)
  local key, minute, depth = ctx.keys.chart, math.floor(ctx.now / 60000), 0
  for _, queue in ipairs(ctx:call('SMEMBERS', ctx.keys.queues)) do depth = depth + entries.count_pending(ctx, queue) end
  local known = tonumber(ctx:call('HGET', key, minute .. ' depth'))
  if not known or depth > known then ctx:write('HSET', key, minute .. ' depth', depth) end
  for _, field in ipairs(known and {} or ctx:call('HKEYS', key)) do
    if tonumber(string.match(field, '^%d+')) < minute - KEPT_MINUTES then ctx:write('HDEL', key, field) end
  end
end

return chart
