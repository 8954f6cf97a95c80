-- Finds tasks in one section: a state, or for `pending` a state and a queue.
-- Takes: section, limit, most (to look at), and maybe queue, type, group, needles, after (the
-- place that the last step returned), newest_first and ended_by.
-- Returns: ids, bytes, scanned, and place unless the section has been read to its end.
--! use entries

local found, found_bytes, scanned, place, is_cut_short = {}, 0, 0, input.after, false

-- A rough test, which the caller repeats on the payload and the error alone.
local function mentions_needle(task)
  local errors = task.extra.attempts and call('HGET', key.attempts, task.id) or ''
  bytes_handled = bytes_handled + #errors
  local text = string.lower(body_of(task) .. errors .. (task.extra.reason or ''))
  for _, needle in ipairs(input.needles) do
    if string.find(text, needle, 1, true) then return true end
  end
end

-- Returns true when the step must end.
local function consider(task, task_place)
  scanned, place = scanned + 1, task_place
  if task and (not input.queue or task.queue == input.queue) and
     (not input.type or task.type == input.type) and (not input.needles or mentions_needle(task)) then
    found[#found + 1] = task.id
    found_bytes = found_bytes + task.size
  end
  is_cut_short = #found >= input.limit or scanned >= input.most or found_bytes >= STEP_BYTES or
    step_is_full()
  return is_cut_short
end

-- Claims move tasks from the list to lanes, so the place has both a position in the list and the
-- latest stamp seen, and each step first catches up with what has been parked since.
local function scan_pending()
  local taken = tonumber(call('HGET', key.meta, 'taken:' .. input.queue) or 0)
  local position, stamp = match(place or '', '^(%-?%d+) (%d+)$')
  local from = position and math.max(position - taken, 0) or 0
  stamp = stamp or '0'

  repeat
    local ids = call('ZRANGEBYSCORE', family.parked .. input.queue, '(' .. stamp, 'inf', 'LIMIT', 0, 100)
    for _, task in ipairs(load_indexed(family.parked .. input.queue, ids)) do
      stamp = task.stamp
      if consider(task, digits(taken + from) .. ' ' .. stamp) then return end
    end
  until #ids < 100

  local reached = from
  walk_entries(input.queue, from, input.most, function(kind, id, entry, at)
    local is_task = type(kind) == 'string'
    if is_task then stamp = digits(math.max(stamp, (select(2, match(entry, STAMPED))))) end
    reached = at + 1
    local may_match = is_task and (not input.type or kind == input.type)
    return consider(may_match and load_task(id), digits(taken + reached) .. ' ' .. stamp)
  end)
  is_cut_short = reached < call('LLEN', queue_key(input.queue))
end

local function scan_active()
  local ids = {}
  for _, worker in ipairs(call('ZRANGE', key.workers, 0, -1)) do
    for _, id in ipairs(call('SMEMBERS', family.held .. worker)) do
      if not place or id > place then ids[#ids + 1] = id end
    end
  end
  table.sort(ids)
  for i, id in ipairs(ids) do
    if consider(load_task(id), id) then
      is_cut_short = i < #ids
      return
    end
  end
end

-- The last task seen may have left the index, so a marker is ranked in its place.
local function rank_after_place(index)
  local score, id = string.match(place or '', '^(%d+) (%S+)$')
  if not score then return 0 end
  local marker = id .. ' '
  local still_there = tonumber(call('ZSCORE', index, id)) == tonumber(score)
  write_even_if_full()
  call('ZADD', index, score, marker)
  local rank = call(input.newest_first and 'ZREVRANK' or 'ZRANK', index, marker)
  call('ZREM', index, marker)
  return rank + (input.newest_first and still_there and 1 or 0)
end

local function scan_index(index)
  local rank = rank_after_place(index)
  local size = input.ended_by and call('ZCOUNT', index, '-inf', input.ended_by) or call('ZCARD', index)
  while rank < size do
    local last = math.min(rank + math.max(input.limit, 100), size) - 1
    local page, ids = call(input.newest_first and 'ZREVRANGE' or 'ZRANGE', index, rank, last, 'WITHSCORES'), {}
    for i = 1, #page, 2 do ids[#ids + 1] = page[i] end
    for i, task in ipairs(load_tasks(ids)) do
      rank = rank + 1
      if consider(task, digits(page[2 * i]) .. ' ' .. ids[i]) then
        is_cut_short = rank < size
        return
      end
    end
  end
end

if input.section == 'pending' then
  scan_pending()
elseif input.section == 'active' then
  scan_active()
else
  scan_index(input.group and family.group .. input.group or key[input.section])
end
return reply({ids = found, bytes = found_bytes, scanned = scanned, place = is_cut_short and place or nil})
