-- A queue is a plain list of task JSON. An entry that WorkQueue made opens with the id and stamp
-- of its record. Removing one from the middle would scan the list, so it is marked stale instead.
--! use records

local STAMPED = '^{"id":"([^"]+)","stamp":(%d+),'
local STALE, BARE = 1, 2
local READ_CHUNK = 32

local entries_per_read = 4   -- they can be 1 MiB each, so more are read only if they prove small

local function entry_for(task)
  local extra, counts = task.extra, ''
  if extra ~= NO_EXTRA then
    for _, name in ipairs({'attempts', 'retried', 'crashes', 'parents'}) do
      if extra[name] then counts = counts .. '"' .. name .. '":' .. extra[name] .. ',' end
    end
  end
  return entry_line(task.id, task.stamp, extra.left or task.retries, counts, body_of(task))
end

-- Reads a few entries from position `from`. Returns them, their ids, their kinds, and the set of
-- those that are marked. A kind is the task's type, or STALE, or BARE for an entry that came from
-- another client (or whose task has vanished).
local function read_entries(queue, from, wanted)
  local entries = call('LRANGE', queue_key(queue), from, from + math.min(wanted, entries_per_read) - 1)
  local ids, stamps, marked, size = {}, {}, {}, 0
  for i = 1, #entries do
    local id, stamp = match(entries[i], STAMPED)
    ids[i], stamps[i], size = id or '', stamp or '', size + #entries[i]
  end
  bytes_handled = bytes_handled + size
  if size > 0 then entries_per_read = math.min(math.ceil(#entries * STEP_BYTES / 4 / size), READ_CHUNK) end
  local kinds = read_many('HMGET', key.places, ids)
  local last_type = ''
  for i = 1, #entries do
    -- Most tasks are of the type before them, and that is quicker to confirm than to read.
    if kinds[i] == listed_place(queue, stamps[i], last_type) then
      kinds[i] = last_type
    else
      local mark, its_queue, stamp, task_type = match(kinds[i] or '', '^pending(%+?) ([^ ]+) (%d+) (.*)')
      if stamp == stamps[i] and its_queue == queue then
        kinds[i], marked[i], last_type = task_type, mark == '+', task_type
      else
        local is_stale = ids[i] ~= '' and
          call('SISMEMBER', family.stale .. queue, ids[i] .. ' ' .. stamps[i]) == 1
        kinds[i] = is_stale and STALE or BARE
      end
    end
  end
  return entries, ids, kinds, marked
end

-- Calls visit(kind, id, entry, position) on up to `most` entries, until it returns true.
local function walk_entries(queue, from, most, visit)
  local position = from
  while position < from + most and not step_is_full() do
    local entries, ids, kinds = read_entries(queue, position, from + most - position)
    if #entries == 0 then return end
    for i = 1, #entries do
      if visit(kinds[i], ids[i], entries[i], position) then return end
      position = position + 1
    end
  end
end

local function forget_stale(queue, entry)
  local id, stamp = match(entry, STAMPED)
  later('SREM', family.stale .. queue, id .. ' ' .. stamp)
end

-- `taken` lets a listing keep its place in a list whose head moves.
local function drop_head(queue, count)
  if count > 0 then
    call('LTRIM', queue_key(queue), count, -1)
    tally('taken', queue, count)
  end
end

local function has_stale_head(queue)
  local _, _, kinds = read_entries(queue, 0, 1)
  return kinds[1] == STALE
end

-- For queues that no worker reads. Returns true if a step was not enough.
local function drop_stale_head(queue)
  if not has_stale_head(queue) then return false end
  local stale = 0
  walk_entries(queue, 0, 2 * STEP_TASKS, function(kind, _, entry)
    if kind ~= STALE then return true end
    forget_stale(queue, entry)
    stale = stale + 1
  end)
  drop_head(queue, stale)
  flush_writes()
  if call('EXISTS', queue_key(queue)) == 0 then call('DEL', family.bell .. queue) end
  return has_stale_head(queue)
end

local function waiting_in(queue)
  local listed = call('LLEN', queue_key(queue)) - call('SCARD', family.stale .. queue)
  return math.max(listed, 0) + call('ZCARD', family.parked .. queue)
end
