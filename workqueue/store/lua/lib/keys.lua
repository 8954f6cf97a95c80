-- Every Redis key that WorkQueue uses. All of them hash to the Cluster slot of the namespace.
local keys = {}

local NAMES = {
  meta = 'meta',                  -- hash: format version, counts per queue, bytes of history
  queues = 'queues',              -- set of queue names
  levels = 'levels',              -- set of those that hold one priority of a queue (see priorities.lua)
  paused = 'paused',              -- set of queue names
  chart = 'chart',                -- hash: "minute series" -> number, for the last day

  statuses = 'places',            -- hash: id -> its state and queue (see format.lua)
  records = 'records',            -- hash: id -> the rest of what Lua knows about it
  bodies = 'bodies',              -- hash: id -> its JSON, which Lua never re-encodes
  results = 'results',            -- hash: id -> JSON, and maybe a line of notes (protocol.py)
  attempts = 'attempts',          -- hash: id -> its latest failed attempts, a JSON line each
  progress = 'progress',          -- hash: id -> JSON
  logs = 'logs',                  -- hash: id -> its last log lines (see logs.lua)
  watchers = 'watchers',          -- hash: id -> the inboxes to tell when it ends
  unique = 'unique',              -- hash: "type digest" of a `unique` key -> id
  deadlines = 'deadlines',        -- sorted set of ids, by when they expire or their receive() times out

  scheduled = 'scheduled',        -- sorted set of ids, by due time
  retry = 'retry',                -- the same
  blocked = 'blocked',            -- sorted set of ids, by creation
  completed = 'completed',        -- sorted set of ids, by end: those with no result
  unread = 'unread',              -- the same: those whose result nobody has read yet
  with_result = 'with_result',    -- the same: the other completed tasks
  failed = 'failed',              -- sorted set of ids, by end
  canceled = 'canceled',          -- the same
  groups = 'groups',              -- sorted set of failure groups, by size
  type_bytes = 'type_bytes',      -- sorted set of types, by their failed tasks' trimmable bytes
  cleared = 'cleared',            -- hash: queue -> when its list was found emptied (see cleared.lua)

  workers = 'workers',            -- sorted set of worker ids, by last sign of life
  profiles = 'profiles',          -- hash: worker id -> JSON of what it serves
  stopping = 'stopping',          -- set of worker ids
  deaths = 'deaths',              -- hash: worker id -> JSON, for the latest that died; expires
  last_workers = 'last_workers',  -- hash: queue -> JSON of the last worker to leave it; expires
  last_profiles = 'last_profiles',  -- hash: such a worker's id -> its profile; expires
  selections = 'selections',      -- hash: token -> the tasks that an operator is being asked about; expires
  handlers = 'handlers',          -- hash: type -> how many workers register it
  reserved = 'reserved',          -- sorted set of types, by when a fallback may have them again
  declarers = 'declarers',        -- hash: schedule -> the worker whose code it was taken from
  rules = 'rules',                -- hash: type -> JSON of its limits and expiry, from a worker's code
  renamed = 'renamed',            -- hash: name of an ordered limit -> its name in other code
  limits = 'limits',              -- hash: limit name -> JSON, as set by an operator
  value_limits = 'value_limits',  -- hash: limit bucket -> JSON of one key value's own figures
  running = 'running',            -- hash: limit bucket -> attempts under way
  turns = 'turns',                -- hash: ordered bucket -> the id that has its turn
  pauses = 'pauses',              -- sorted set of limit buckets, by when their pause ends
  sorted = 'sorted',              -- hash: queue -> how far its list has been read (see sorting.lua)
  schedules = 'schedules',        -- hash: name -> JSON

  edges = 'edges',                -- sorted set of "reference child position" that still wait
  pins = 'pins',                  -- hash: reference -> dependents that may need its result
  pinned = 'pinned',              -- hash: reference -> result of a task no longer kept, or its failure
  holders = 'holders',            -- sorted set of failed and canceled dependents, by what they pin
  dependency_work = 'settling',   -- list (see dependencies.lua)

  -- Prefixes. Each is followed by what its comment puts before the colon.
  queue = 'queue:',               -- queue: list of task JSON (`default` is the namespace itself)
  stale = 'stale:',               -- queue: set of "id ready_at" of list entries to skip
  held_back = 'parked:',          -- queue: sorted set of the ids in its wait sets, by ready_at
  wakeup = 'bell:',               -- queue, or @worker: list that idle workers wait on
  wait_sets = 'lanes:',           -- kind and queue: sorted set of wait sets or rings, by when to look
  ring = 'ring:',                 -- queue and type: sorted set of `limit` wait sets, by when to look
  filed = 'filed:',               -- queue: hash of `limit` wait set -> its ring, and `+` if it mixes types
  wait_set = 'lane:',             -- queue and wait set: sorted set of ids, by ready_at
  held = 'held:',                 -- worker: set of the ids it has claimed
  lingering = 'lingering:',       -- worker: hash of "id token" -> limit buckets, for runs told to stop
  running_on = 'running_on:',     -- worker: hash of "id token" -> JSON, for handlers that have yet to stop
  group = 'group:',               -- failure group: sorted set of ids, by end
  trimmable = 'trimmable:',       -- failure group: the same, without those that others wait for
  group_bytes = 'group_bytes:',   -- type: sorted set of its failure groups, by trimmable bytes
  starts = 'starts:',             -- limit bucket: list of recent start times; expires
  sleepers = 'sleepers:',         -- limit bucket: set of its own wait sets (by queue) and rings that need a slot
  nappers = 'nappers:',           -- limit bucket: sorted set of the other wait sets that need one; expires
  receipts = 'receipts:',         -- span of time: hash of debounced enqueue -> its task's id; expires
  timings = 'timings:',           -- span of time: hash of type -> JSON of its attempts (see timings.lua); expires
  steps = 'steps:',               -- id: hash of its steps and signals (see steps.lua)
  parents = 'parents:',           -- id: list of the tasks it depends on
  unpinning = 'unpinning:',       -- reference: that list, once it is no longer needed
  ticks = 'ticks:',               -- `api` or `code`: sorted set of schedules, by next tick
  inbox = 'inbox:',               -- worker or client: a pub/sub channel, not a key
}

-- Spelling out the keys takes a third as long as an enqueue, so the latest are kept between calls.
local latest = {}

function keys.of(namespace)
  if latest.namespace ~= namespace then
    local named = {namespace = namespace}
    for name, suffix in pairs(NAMES) do named[name] = '{' .. namespace .. '}:' .. suffix end
    function named.list(queue) return queue == 'default' and namespace or named.queue .. queue end
    latest = named
  end
  return latest
end

return keys
