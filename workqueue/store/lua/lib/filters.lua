-- Which tasks an operator means: TaskFilter, in admin/listing.py.
local buckets = require('lib.buckets')
local priorities = require('lib.priorities')
local references = require('lib.references')
local rules = require('lib.rules')
local tasks = require('lib.tasks')

local filters = {}

local function limit_named(ctx, task_type, name)
  for _, limit in ipairs(rules.of(ctx, task_type).limits or {}) do
    if limit.name == name then return limit end
  end
  return false
end

-- Gives the test for any of queue (or a level), type, parent, under and value.
function filters.matcher(ctx, wanted)
  local limit_of = {}
  local function is_under_limit(task)
    if limit_of[task.type] == nil then limit_of[task.type] = limit_named(ctx, task.type, wanted.under) end
    local limit = limit_of[task.type]
    return limit and (not wanted.value or limit.key and buckets.value_in(tasks.body(ctx, task), limit) == wanted.value)
  end
  return function(task)
    return (not wanted.queue or task.queue == wanted.queue or priorities.queue_of(task.queue) == wanted.queue) and
      (not wanted.type or task.type == wanted.type) and
      (not wanted.parent or task.extra.child_of and references.id_in(task.extra.child_of) == wanted.parent) and
      (not wanted.under or is_under_limit(task))
  end
end

-- What a search reads: the body, the reason for a cancel, and the attempt whose error the task shows.
-- Lua cannot fold the case of most letters, so the caller does the search.
function filters.texts_of(ctx, task)
  local shows_attempt = task.extra.attempts and not task.extra.reason and task.state ~= 'active' and
    task.state ~= 'completed'
  local attempts = shows_attempt and ctx:call('HGET', ctx.keys.attempts, task.id) or ''
  ctx.bytes_handled = ctx.bytes_handled + #attempts
  local start = 1
  while true do
    local line_end = string.find(attempts, '\n', start, true)
    if not line_end then break end
    start = line_end + 1
  end
  return {tasks.body(ctx, task), task.extra.reason or '', string.sub(attempts, start)}
end

return filters
