-- Every Redis key that WorkQueue uses. All of them hash to the Cluster slot of the namespace.

local namespace, key, family

local function name_keys(P)
  key = {
    meta = P .. 'meta',             -- hash: format version, counts per queue, bytes of history
    queues = P .. 'queues',         -- set of queue names
    paused = P .. 'paused',         -- set of queue names
    chart = P .. 'chart',           -- hash: "minute series" -> number, for the last day

    places = P .. 'places',         -- hash: id -> its state and queue (see records.lua)
    records = P .. 'records',       -- hash: id -> the rest of what Lua knows about it
    bodies = P .. 'bodies',         -- hash: id -> its JSON, which Lua never re-encodes
    results = P .. 'results',       -- hash: id -> JSON
    attempts = P .. 'attempts',     -- hash: id -> its latest failed attempts, a JSON line each
    progress = P .. 'progress',     -- hash: id -> JSON
    watchers = P .. 'watchers',     -- hash: id -> the inboxes to tell when it ends
    unique = P .. 'unique',         -- hash: digest of a `unique` key -> id

    scheduled = P .. 'scheduled',   -- sorted set of ids, by due time
    retry = P .. 'retry',           -- the same
    blocked = P .. 'blocked',       -- sorted set of ids, by creation
    completed = P .. 'completed',   -- sorted set of ids, by end
    failed = P .. 'failed',         -- the same
    canceled = P .. 'canceled',     -- the same
    groups = P .. 'groups',         -- sorted set of failure groups, by size

    workers = P .. 'workers',       -- sorted set of worker ids, by last sign of life
    profiles = P .. 'profiles',     -- hash: worker id -> JSON of what it serves
    stopping = P .. 'stopping',     -- set of worker ids

    limits = P .. 'limits',         -- hash: limit name -> JSON, as set by an operator
    running = P .. 'running',       -- hash: limit bucket -> attempts under way

    edges = P .. 'edges',           -- sorted set of "reference child position" that still wait
    pins = P .. 'pins',             -- hash: reference -> dependents that may need its result
    pinned = P .. 'pinned',         -- hash: reference -> result of a task no longer kept
    settling = P .. 'settling',     -- list of chores (see dependencies.lua)

    schedules = P .. 'schedules',   -- hash: name -> JSON
  }

  -- Families of keys: the prefix is followed by what the comment puts before its colon.
  family = {
    queue = P .. 'queue:',          -- queue: list of task JSON (`default` is the namespace itself)
    stale = P .. 'stale:',          -- queue: set of "id stamp" of list entries to skip
    parked = P .. 'parked:',        -- queue: sorted set of the ids in its lanes, by stamp
    handlers = P .. 'handlers:',    -- queue: hash of type -> workers that register it
    bell = P .. 'bell:',            -- queue, or @worker: list that idle workers wait on
    lanes = P .. 'lanes:',          -- kind and queue: sorted set of lanes, by when to look at each
    lane = P .. 'lane:',            -- queue and lane: sorted set of ids, by stamp
    held = P .. 'held:',            -- worker: set of the ids it has claimed
    group = P .. 'group:',          -- failure group: sorted set of ids, by end
    starts = P .. 'starts:',        -- limit bucket: list of recent start times; expires
    sleepers = P .. 'sleepers:',    -- limit bucket: set of queues with a lane waiting for a slot
    parents = P .. 'parents:',      -- id: list of the tasks it depends on
    unpinning = P .. 'unpinning:',  -- reference: that list, once it is no longer needed
    ticks = P .. 'ticks:',          -- `api` or `code`: sorted set of schedules, by next tick
    inbox = P .. 'inbox:',          -- worker or client: a pub/sub channel, not a key
  }
end

if namespace ~= KEYS[1] then
  name_keys('{' .. KEYS[1] .. '}:')
  namespace = KEYS[1]
end

local function queue_key(queue)
  return queue == 'default' and namespace or family.queue .. queue
end
