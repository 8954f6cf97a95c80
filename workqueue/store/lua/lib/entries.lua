-- A queue is a plain list of task JSON. An entry that WorkQueue made opens with the id and ready_at
-- of its record. Removing one from the middle would scan the list, so it is marked stale instead.
local cleared = require('lib.cleared')
local format = require('lib.format')
local priorities = require('lib.priorities')
local tasks = require('lib.tasks')
local util = require('lib.util')

local entries = {STALE = 1, BARE = 2, READ_CHUNK = 32}

local FOR_THE_WORKER = {'attempts', 'retried', 'crashes', 'owes_retry', 'cohort', 'parents', 'steps'}

function entries.of(ctx, task)
  local extra, counts = task.extra, ''
  if extra ~= tasks.NO_EXTRA then
    for _, name in ipairs(FOR_THE_WORKER) do
      if extra[name] then counts = counts .. '"' .. name .. '":' .. cjson.encode(extra[name]) .. ',' end
    end
  end
  return format.entry(task.id, task.ready_at, task.created, extra.left or task.retries, counts, tasks.body(ctx, task))
end

-- Reads a few entries from position `from`. Returns them, their ids, their kinds, and their marks
-- (see format.lua). A kind is the task's type, or STALE, or BARE for an entry that came from another client
-- (or whose task has vanished). Entries can be 1 MiB each, so more are read only if they prove small.
function entries.read(ctx, queue, from, wanted)
  local texts = ctx:call('LRANGE', ctx.keys.list(queue), from, from + math.min(wanted, ctx.entries_per_read) - 1)
  local ids, ready_ats, marks, size = {}, {}, {}, 0
  local match, listed_status, head = string.match, format.listed_status, format.ENTRY_HEAD
  for i = 1, #texts do
    local id, ready_at = match(texts[i], head)
    ids[i], ready_ats[i], size = id or '', ready_at or '', size + #texts[i]
  end
  ctx.bytes_handled = ctx.bytes_handled + size
  if size > 0 then
    ctx.entries_per_read = math.min(math.ceil(#texts * util.STEP_BYTES / 4 / size), entries.READ_CHUNK)
  end
  local kinds, last_type, last_mark = ctx:read_many('HMGET', ctx.keys.statuses, ids), '', format.PLAIN
  for i = 1, #texts do
    -- Most tasks are like the one before them, and that is quicker to confirm than to read.
    if kinds[i] == listed_status(last_mark, queue, ready_ats[i], last_type) then
      kinds[i], marks[i] = last_type, last_mark
    else
      local mark, its_queue, ready_at, task_type = match(kinds[i] or '', format.LISTED_STATUS)
      if ready_at == ready_ats[i] and its_queue == queue then
        kinds[i], marks[i], last_type, last_mark = task_type, mark, task_type, mark
      else
        local is_stale = ids[i] ~= '' and
          ctx:call('SISMEMBER', ctx.keys.stale .. queue, ids[i] .. ' ' .. ready_ats[i]) == 1
        kinds[i] = is_stale and entries.STALE or entries.BARE
      end
    end
  end
  return texts, ids, kinds, marks
end

-- Calls visit(kind, id, entry, position, mark) on up to `most` entries, until it returns true.
function entries.walk(ctx, queue, from, most, visit)
  local position = from
  while position < from + most and not ctx:step_is_full() do
    local texts, ids, kinds, marks = entries.read(ctx, queue, position, from + most - position)
    if #texts == 0 then return end
    for i = 1, #texts do
      if visit(kinds[i], ids[i], texts[i], position, marks[i]) then return end
      position = position + 1
    end
  end
end

function entries.mark_stale(ctx, task)
  ctx.stale_queues = ctx.stale_queues or {}
  ctx.stale_queues[task.queue] = true
  ctx:write('SADD', ctx.keys.stale .. task.queue, task.id .. ' ' .. task.ready_at)
end

function entries.forget_stale(ctx, queue, entry)
  ctx:write('SREM', ctx.keys.stale .. queue, table.concat({string.match(entry, format.ENTRY_HEAD)}, ' '))
end

-- How many entries have left the head. It lets a reader keep its position in a list whose head moves.
function entries.taken(ctx, queue)
  return tonumber(ctx:call('HGET', ctx.keys.meta, 'taken:' .. queue) or 0)
end

-- Where such a position is in the list now. No position is the head.
function entries.index_of(ctx, queue, position)
  return position and math.max(position - entries.taken(ctx, queue), 0) or 0
end

function entries.drop_head(ctx, queue, count)
  if count > 0 then
    ctx:call('LTRIM', ctx.keys.list(queue), count, -1)
    ctx:add(ctx.keys.meta, 'taken:' .. queue, count)
    cleared.count(ctx, queue, -count)
  end
end

local function has_stale_head(ctx, queue)
  return select(3, entries.read(ctx, queue, 0, 1))[1] == entries.STALE
end

-- For queues that no worker reads. Returns true if a step was not enough.
function entries.drop_stale_head(ctx, queue)
  if not has_stale_head(ctx, queue) then return false end
  local stale = 0
  entries.walk(ctx, queue, 0, 2 * util.STEP_TASKS, function(kind, _, entry)
    if kind ~= entries.STALE then return true end
    entries.forget_stale(ctx, queue, entry)
    stale = stale + 1
  end)
  entries.drop_head(ctx, queue, stale)
  if not ctx:exists(ctx.keys.list(queue)) then ctx:delete(ctx.keys.wakeup .. priorities.queue_of(queue)) end
  return has_stale_head(ctx, queue)
end

-- The same for each queue that this call left a stale entry in. Returns those that need more steps.
function entries.drop_stale_heads(ctx)
  local untidy = {}
  for queue in pairs(ctx.stale_queues or {}) do
    if entries.drop_stale_head(ctx, queue) then untidy[#untidy + 1] = queue end
  end
  return untidy
end

function entries.count_pending(ctx, queue)
  local listed = ctx:call('LLEN', ctx.keys.list(queue)) - ctx:call('SCARD', ctx.keys.stale .. queue)
  return math.max(listed, 0) + ctx:call('ZCARD', ctx.keys.held_back .. queue)
end

return entries
