-- The largest groups of failed tasks that share a type and an error.
-- Takes: limit. Returns: total, and groups (FailureGroup in model/views.py); each one's latest attempts.
local tasks = require('lib.tasks')

local ctx = ...
local groups, attempts = {}, {}
for _, id in ipairs(ctx:call('ZREVRANGE', ctx.keys.groups, 0, ctx.input.limit - 1)) do
  local index = ctx.keys.group .. id
  local task = tasks.load(ctx, ctx:call('ZRANGE', index, -1, -1)[1] or '')
  if task then
    table.insert(groups, {id = id, type = task.type, latest_id = task.id, count = ctx:call('ZCARD', index),
                          first_seen = ctx:score_at(index, 0), last_seen = ctx:score_at(index, -1)})
    table.insert(attempts, ctx:call('HGET', ctx.keys.attempts, task.id) or '')
  end
end
return {total = ctx:call('ZCARD', ctx.keys.groups), groups = groups}, attempts
