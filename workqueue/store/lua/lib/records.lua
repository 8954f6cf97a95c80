-- Loading tasks, changing them and saving them.
--! use writes lines

local ENDED = {completed = true, failed = true, canceled = true}
local NO_EXTRA = {}
local BLANK_RECORD = '0 % - 0 0 '   -- stands in for one that has vanished
local LOST_BODY = '{"type":"","invalid":"its stored JSON has vanished from Redis","payload":{}}'

local loaded, changed, known_runs = {}, {}, {}

local function new_run(worker, token, started, ended, weight)
  return {worker = worker, token = token, started = started, ended = ended, weight = weight,
          line = worker .. ' ' .. token .. ' ' .. started .. ' ' .. ended .. ' ' .. weight}
end

-- Returns the state, the queue, the run if there is one, and whether it is marked.
local function parse_place(line)
  local state, mark, queue, detail = match(line, '^(%l+)(%+?) ([^ ]+) (.*)$')
  if state ~= 'active' and not ENDED[state] then return state, queue, false, mark == '+' end
  known_runs[detail] = known_runs[detail] or new_run(unpack(words(detail)))
  return state, queue, known_runs[detail], mark == '+'
end

local function parse_task(id, place, record)
  local state, queue, run = parse_place(place)
  local stamp, task_type, retries, size, created, extra =
    match(record, '^([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) (.*)$')
  return {
    id = id, state = state, queue = queue, run = run, stamp = stamp, type = task_type,
    retries = retries, size = size, created = created, changed = false,
    extra = extra == '' and NO_EXTRA or cjson.decode(extra),
  }
end

-- One task for each id, or false where there is none.
local function load_tasks(ids)
  local tasks, records = read_many('HMGET', key.places, ids), read_many('HMGET', key.records, ids)
  for i = 1, #ids do
    local id = ids[i]
    local task = loaded[id]
    if task == nil then
      task = tasks[i] and parse_task(id, tasks[i], records[i] or BLANK_RECORD)
      loaded[id] = task
    end
    tasks[i] = task
  end
  return tasks
end

local function load_task(id)
  return loaded[id] or load_tasks({id})[1]
end

-- An index whose record has vanished would otherwise stand at its head for ever.
local function load_indexed(index, ids)
  local tasks = {}
  for i, task in ipairs(load_tasks(ids)) do
    if task then tasks[#tasks + 1] = task else call('ZREM', index, ids[i]) end
  end
  return tasks
end

-- Sorts ids, without loading them, into crowds that share a place: ids, state, queue, run and
-- is_marked. The second result is the ids that have no place.
local function crowds_of(ids)
  local crowds, by_place, unknown = {}, {}, {}
  for i, place in ipairs(read_many('HMGET', key.places, ids)) do
    local members = by_place[place]
    if not members then
      members = place and {} or unknown
      by_place[place] = members
      if place then
        local state, queue, run, is_marked = parse_place(place)
        crowds[#crowds + 1] = {ids = members, state = state, queue = queue, run = run, is_marked = is_marked}
      end
    end
    members[#members + 1] = ids[i]
  end
  return crowds, unknown
end

local function touch(task)
  if not task.changed then
    task.changed = true
    changed[#changed + 1] = task
  end
end

local function set_extra(task, name, value)
  if task.extra[name] == value then return end
  if task.extra == NO_EXTRA then task.extra = {} end
  task.extra[name] = value
  touch(task)
end

local function body_of(task)
  if not task.body then
    task.body = call('HGET', key.bodies, task.id) or LOST_BODY
    bytes_handled = bytes_handled + #task.body
  end
  return task.body
end

-- Tasks that were loaded before this must be loaded again.
local function save_records()
  for i = 1, #changed do
    local task = changed[i]
    local id, extra = task.id, task.extra
    if loaded[id] == task then
      local is_marked, is_listed = next(extra) ~= nil, task.state == 'pending' and not extra.lane
      later('HSET', key.places, id, is_listed and listed_place(task.queue, task.stamp, task.type, is_marked) or
        place_line(task.state, task.queue, task.run and task.run.line or '-', is_marked))
      later('HSET', key.records, id, record_line(task.stamp, task.type, task.retries, task.size,
        task.created, is_marked and cjson.encode(extra) or ''))
    end
  end
  loaded, changed = {}, {}
end
