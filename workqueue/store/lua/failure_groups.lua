-- The largest groups of failed tasks that share a type and an error.
-- Takes: limit. Returns: total, and groups (id, count, first, last, type, latest, attempts).
--! use records

local groups = {}
for _, id in ipairs(call('ZREVRANGE', key.groups, 0, input.limit - 1)) do
  local index = family.group .. id
  local task = load_task(call('ZRANGE', index, -1, -1)[1] or '')
  if task then
    groups[#groups + 1] = {
      id = id, count = call('ZCARD', index), first = score_at(index, 0), last = score_at(index, -1),
      type = task.type, latest = task.id, attempts = call('HGET', key.attempts, task.id) or '',
    }
  end
end
return reply({total = call('ZCARD', key.groups), groups = groups})
