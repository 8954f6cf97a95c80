-- The commonest enqueue: new tasks with no options. It stores what enqueue.lua would, in a third of
-- the time.
-- Takes: runs (queue, type, count and maybe retries) of like tasks, and each task's id and body.
-- Returns: is_unusual, having made none, if they need enqueue.lua.
--! use lines

if not stored[1] then write_unless_full() end
for _, run in ipairs(input.runs) do
  -- A key that is no list fails here, not halfway. The first queue's fails before any task is stored.
  if run.queue ~= input.runs[1].queue then call('LLEN', queue_key(run.queue)) end
  if call('SADD', key.queues, run.queue) == 1 and call('SCARD', key.queues) > MOST_QUEUES then
    call('SREM', key.queues, run.queue)
    return reply({is_unusual = true})
  end
end

local ids, places, records = {}, {}, {}
for i = 2, #ARGV, 2 do ids[i / 2] = ARGV[i] end
for _, place in ipairs(read_many('HMGET', key.places, ids)) do
  if place then return reply({is_unusual = true}) end
end

local at = 2
for _, run in ipairs(input.runs) do
  local queue, task_type, retries, entries = run.queue, run.type, run.retries or '-', {}
  for i = 1, run.count do
    local id, body, stamp = ARGV[at], ARGV[at + 1], new_stamp()
    entries[i] = entry_line(id, stamp, retries, '', body)
    places[at - 1], places[at] = id, listed_place(queue, stamp, task_type)
    records[at - 1], records[at] = id, record_line(stamp, task_type, retries, #body, NOW_TEXT, '')
    at = at + 2
  end
  call('RPUSH', queue_key(queue), unpack(entries))
  ring(queue)
end
call('HSET', key.bodies, unpack(ARGV, 2))
call('HSET', key.records, unpack(records))
call('HSET', key.places, unpack(places))
return {'{}', {}}
