-- Counts per queue. Takes: queues (to show even if unused), and maybe with_ages.
-- Returns: queues.
--! use entries

local COUNTED = {'scheduled', 'blocked', 'active', 'retry', 'completed', 'failed', 'canceled',
                 'total-completed', 'total-failed'}

-- A bare entry has no stamp, so the age is that of the first task behind it.
local function oldest_stamp(queue)
  local stamp = nil
  for _, most in ipairs({1, READ_CHUNK}) do
    walk_entries(queue, 0, most, function(kind, id)
      stamp = type(kind) == 'string' and tonumber(load_task(id).stamp) or nil
      return stamp
    end)
    if stamp then break end
  end
  return earlier(stamp, score_at(family.parked .. queue, 0))
end

local paused, names = set_of(call('SMEMBERS', key.paused)), set_of(call('SMEMBERS', key.queues))
for name in pairs(paused) do names[name] = true end
for _, name in ipairs(input.queues) do names[name] = true end

local queues = {}
for name in pairs(names) do
  local fields, counts = {}, {pending = waiting_in(name)}
  for i, measure in ipairs(COUNTED) do fields[i] = measure .. ':' .. name end
  for i, count in ipairs(call('HMGET', key.meta, unpack(fields))) do
    counts[COUNTED[i]] = tonumber(count) or 0
  end
  local stamp = input.with_ages and counts.pending > 0 and oldest_stamp(name)
  queues[#queues + 1] = {name = name, paused = paused[name], counts = counts,
                         oldest = stamp and math.floor(stamp / 1000) or nil}
end
return reply({queues = queues})
