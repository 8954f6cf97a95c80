-- A `unique` key is held by one live task of its type. That task may have a `follow_up` (see
-- debounce.lua), which is blocked until it gets the key.
local cleared = require('lib.cleared')
local format = require('lib.format')
local states = require('lib.states')
local tasks = require('lib.tasks')

local unique = {}

function unique.field(task_type, digest)
  return task_type .. ' ' .. digest
end

-- Format 1 stored a key under its digest alone.
local function fields_for(task_type, digest)
  return unique.field(task_type, digest), digest
end

function unique.holder(ctx, task_type, digest)
  for _, id in ipairs(ctx:read_many('HMGET', ctx.keys.unique, {fields_for(task_type, digest)})) do
    local task = id and tasks.load(ctx, id)
    if task and not format.ENDED[task.state] and task.type == task_type and task.extra.unique == digest then
      cleared.check(ctx, task.queue)
      if not cleared.has_lost_entry(ctx, task) then return task end
    end
  end
end

function unique.hold(ctx, task)
  local digest = task.extra.unique
  local is_for_old_workers = ctx.is_old_format and ctx:call('HEXISTS', ctx.keys.unique, digest) == 0
  ctx:write('HSET', ctx.keys.unique, is_for_old_workers and digest or unique.field(task.type, digest), task.id)
end

function unique.follow_up_of(ctx, task)
  local follow_up = task.extra.follow_up and tasks.load(ctx, task.extra.follow_up)
  return follow_up and follow_up.extra.follows == task.id and follow_up or nil
end

-- For tasks that have ended or are being deleted.
function unique.release(ctx, ended)
  local fields = {}
  for i, task in ipairs(ended) do fields[2 * i - 1], fields[2 * i] = fields_for(task.type, task.extra.unique) end
  local holders = ctx:read_many('HMGET', ctx.keys.unique, fields)
  for i, task in ipairs(ended) do
    local was_holder, follow_up = false, unique.follow_up_of(ctx, task)
    for at = 2 * i - 1, 2 * i do
      if holders[at] == task.id then
        ctx:write('HDEL', ctx.keys.unique, fields[at])
        was_holder = true
      end
    end
    if follow_up then
      tasks.set(ctx, follow_up, 'follows', nil)
      if was_holder then unique.hold(ctx, follow_up) end
      states.push_when_due(ctx, follow_up, 'scheduled')
    end
  end
end

return unique
