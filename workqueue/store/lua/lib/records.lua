-- A task's record is one line of fields. What only some tasks have is a JSON object at its end.
--
--   state stamp queue type retries size created worker token started ended extra
--
-- `stamp` is when the task became ready, in microseconds; other times are milliseconds. `type` is
-- percent-encoded. `retries` is the count it began with. A field with no value is `-`.
-- `extra` may hold: left and retried (retries), attempts, crashes, due, cancel, reason, unique,
-- fingerprint, lane, slot, group, progress, parents (how many), waits (for how many) and watchers.
--! use writes

local RECORD = '^(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (.*)$'
local ENDED = {completed = true, failed = true, canceled = true}
local NO_EXTRA = {}
local LOST_BODY = '{"type":"","invalid":"its stored JSON has vanished from Redis","payload":{}}'

local loaded, changed = {}, {}

local function parse_record(id, line)
  local state, stamp, queue, task_type, retries, size, created, worker, token, started, ended, extra =
    string.match(line, RECORD)
  return state and {
    id = id, state = state, stamp = stamp, queue = queue, type = task_type, retries = retries,
    size = size, created = created, worker = worker, token = token, started = started,
    ended = ended, extra = extra == '' and NO_EXTRA or cjson.decode(extra), changed = false,
  }
end

-- One task for each id, or false where there is none.
local function load_tasks(ids)
  local tasks = read_many('HMGET', key.records, ids)
  for i = 1, #ids do
    local id = ids[i]
    local task = loaded[id]
    if task == nil then
      task = tasks[i] and parse_record(id, tasks[i]) or false
      loaded[id] = task
    end
    tasks[i] = task
  end
  return tasks
end

local function load_task(id)
  return loaded[id] or load_tasks({id})[1]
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

local function save_records()
  for i = 1, #changed do
    local task = changed[i]
    task.changed = false
    if loaded[task.id] == task then
      later('HSET', key.records, task.id,
        task.state .. ' ' .. task.stamp .. ' ' .. task.queue .. ' ' .. task.type .. ' ' ..
        task.retries .. ' ' .. task.size .. ' ' .. task.created .. ' ' .. task.worker .. ' ' ..
        task.token .. ' ' .. task.started .. ' ' .. task.ended .. ' ' ..
        (next(task.extra) and cjson.encode(task.extra) or ''))
    end
  end
  changed = {}
end
