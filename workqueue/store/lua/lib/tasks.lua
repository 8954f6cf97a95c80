-- Loading tasks, changing them and saving them.
local format = require('lib.format')

local tasks = {NO_EXTRA = {}}

local BLANK_RECORD = '0 % - 0 0 '   -- stands in for one that has vanished
local LOST_BODY = '{"type":"","invalid":"its stored JSON has vanished from Redis","payload":{}}'

local function parse(id, status, record)
  local ready_at, task_type, retries, size, created, extra = format.parse_record(record)
  extra = extra == '' and tasks.NO_EXTRA or cjson.decode(extra)
  if status.state == 'completed' and status.mark == format.LIGHT then
    -- A batch completes without its records being written.
    for name in pairs(extra) do
      if format.LIGHT_FIELDS[name] then extra[name] = nil end
    end
  end
  return {
    id = id, state = status.state, queue = status.queue, lease = status.lease, ready_at = ready_at,
    type = task_type, retries = retries, size = size, created = created, extra = extra, changed = false,
  }
end

-- One task for each id, or false where there is none.
function tasks.load_many(ctx, ids)
  local found, records = ctx:read_many('HMGET', ctx.keys.statuses, ids), ctx:read_many('HMGET', ctx.keys.records, ids)
  local loaded, statuses = ctx.loaded, {}
  for i = 1, #ids do
    local id, line = ids[i], found[i]
    if loaded[id] == nil then
      statuses[line] = statuses[line] or line and format.parse_status(line)
      loaded[id] = line and parse(id, statuses[line], records[i] or BLANK_RECORD)
    end
    found[i] = loaded[id]
  end
  return found
end

function tasks.load(ctx, id)
  return ctx.loaded[id] or tasks.load_many(ctx, {id})[1]
end

-- Copies that are never saved, for a batch that is about to move.
function tasks.read_batch(ctx, batch)
  local found = ctx:read_many('HMGET', ctx.keys.records, batch.ids)
  for i, id in ipairs(batch.ids) do
    found[i] = parse(id, batch, found[i] or BLANK_RECORD)
    found[i].changed = true
  end
  return found
end

-- An id whose task has vanished would otherwise stand at the index's head for ever.
function tasks.load_indexed(ctx, index, ids)
  local found = {}
  for i, task in ipairs(tasks.load_many(ctx, ids)) do
    if task then found[#found + 1] = task else ctx:write('ZREM', index, ids[i]) end
  end
  return found
end

-- Sorts ids, without loading them, into batches: a status with the `ids` that share it. The second
-- result is the ids that have no status.
function tasks.batches(ctx, ids)
  local batches, unknown = {}, {}
  local by_status = {[false] = unknown}
  for i, line in ipairs(ctx:read_many('HMGET', ctx.keys.statuses, ids)) do
    local members = by_status[line]
    if not members then
      members = {}
      batches[#batches + 1] = format.parse_status(line)
      batches[#batches].ids, by_status[line] = members, members
    end
    members[#members + 1] = ids[i]
  end
  return batches, unknown
end

function tasks.touch(ctx, task)
  if not task.changed then task.changed, ctx.changed[#ctx.changed + 1] = true, task end
end

function tasks.set(ctx, task, name, value)
  if task.extra[name] == value then return end
  if task.extra == tasks.NO_EXTRA then task.extra = {} end
  task.extra[name] = value
  tasks.touch(ctx, task)
end

function tasks.body(ctx, task)
  if not task.body then
    task.body = ctx:call('HGET', ctx.keys.bodies, task.id) or LOST_BODY
    ctx.bytes_handled = ctx.bytes_handled + #task.body
  end
  return task.body
end

-- Tasks that were loaded before this must be loaded again.
function tasks.save(ctx)
  for _, task in ipairs(ctx.changed) do
    if ctx.loaded[task.id] == task then
      local mark, is_listed = format.mark_for(ctx, task.extra), task.state == 'pending' and not task.extra.lane
      ctx:write('HSET', ctx.keys.statuses, task.id,
        is_listed and format.listed_status(mark, task.queue, task.ready_at, task.type) or
        format.status(task.state, mark, task.queue, task.lease))
      ctx:write('HSET', ctx.keys.records, task.id, format.record(task.ready_at, task.type, task.retries,
        task.size, task.created, mark == format.PLAIN and '' or cjson.encode(task.extra)))
    end
  end
  ctx.loaded, ctx.changed = {}, {}
end

return tasks
