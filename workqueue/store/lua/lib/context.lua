-- Runs a script. All that changes during a call is in the context, `ctx`, which is made here.
--
-- ARGV[1] is a JSON object of named inputs, and the rest are blobs. A script returns a table of
-- named outputs, and maybe a list of blobs.
local db = require('lib.db')
local format = require('lib.format')
local keys = require('lib.keys')
local permissions = require('lib.permissions')
local util = require('lib.util')

local context = {}

local METHODS = {__index = db}

function context.run(script, key_names, args)
  local named = keys.of(key_names[1])
  local meta = permissions.call_by_name('HMGET', named.meta, 'format', 'clock_offset', 'cleared_at')
  if meta[1] and tonumber(meta[1]) > format.VERSION then return redis.error_reply('NEWERFORMAT ' .. meta[1]) end

  -- `clock_offset` is how workqueue.testing skips delays.
  local clock = permissions.call_by_name('TIME')
  local micros = clock[1] * 1000000 + clock[2] + (meta[2] or 0) * 1000
  local micros_text = util.digits(micros)
  local ctx = setmetatable({
    input = cjson.decode(args[1]), args = args, keys = named, absent_key = key_names[2], stored_format = meta[1],
    is_old_format = meta[1] and tonumber(meta[1]) < format.VERSION,
    now = math.floor(micros / 1000), now_text = string.sub(micros_text, 1, -4),
    now_micros = micros, now_micros_text = micros_text,
    bytes_handled = 0,                          -- towards the size of a step
    writes = {}, written_keys = {},             -- db.lua
    last_ready_at = math.max(micros, meta[3] or 0),   -- format.lua
    cleared_at = meta[3], checked_lists = nil,  -- cleared.lua
    loaded = {}, changed = {},                  -- tasks.lua
    entries_per_read = 4, stale_queues = nil,   -- entries.lua
    wait_sets = {}, rings = {},                 -- wait_sets.lua
    published = nil, in_use = nil,              -- rules.lua
    levels = nil,                               -- priorities.lua
    sets_measured = nil,                        -- held_back.lua
    census = nil,                               -- obstacles.lua
    unstarted = nil,                            -- prefetch.lua
    queues_to_notify = {}, wait_set_news = {},  -- wakeups.lua
    changed_groups = {},                        -- failures.lua
    is_anyone_watching = nil,                   -- watchers.lua
    fetch = nil,                                -- fetch.lua
  }, METHODS)

  local fields, blobs = script(ctx)
  ctx:flush()
  for name, value in pairs(fields) do
    -- cjson cannot tell an empty list from an empty object.
    if type(value) == 'table' and next(value) == nil then fields[name] = nil end
  end
  fields.now = ctx.now
  return {cjson.encode(fields), blobs or {}}
end

return context
