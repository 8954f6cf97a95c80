-- The largest groups of failed tasks that share a type and an error.
-- Takes: limit. Returns: total, and groups (id, count, first, last, type, latest, attempts).
local tasks = require('lib.tasks')

local ctx = ...
local groups = {}
for _, id in ipairs(ctx:call('ZREVRANGE', ctx.keys.groups, 0, ctx.input.limit - 1)) do
  local index = ctx.keys.group .. id
  local task = tasks.load(ctx, ctx:call('ZRANGE', index, -1, -1)[1] or '')
  groups[#groups + 1] = task and {
    id = id, count = ctx:call('ZCARD', index), first = ctx:score_at(index, 0), last = ctx:score_at(index, -1),
    type = task.type, latest = task.id, attempts = ctx:call('HGET', ctx.keys.attempts, task.id) or '',
  } or nil
end
return {total = ctx:call('ZCARD', ctx.keys.groups), groups = groups}
