-- What every script starts with: its input, the format check, the clock and the reply.
-- ARGV[1] is a JSON object of named inputs, and the rest of ARGV are blobs that it counts on.
-- The reply is a JSON object followed by blobs.
--! use keys

local FORMAT = 1
local STEP_TASKS = 500                  -- Redis serves nobody else while a script runs,
local STEP_BYTES = 4 * 1024 * 1024      -- so each does a bounded step and is called again
local MOST_QUEUES = 1000
local MOST_ARGUMENTS = 4000             -- Lua's stack holds 8,000

local call, match = redis.call, string.match
local input = cjson.decode(ARGV[1])

local stored = call('HMGET', key.meta, 'format', 'clock_offset')
if stored[1] and tonumber(stored[1]) > FORMAT then
  return redis.error_reply('NEWERFORMAT ' .. stored[1])
end

-- `clock_offset` is how workqueue.testing skips delays.
local clock = call('TIME')
local NOW_MICROS = clock[1] * 1000000 + clock[2] + (stored[2] or 0) * 1000
local NOW = math.floor(NOW_MICROS / 1000)

-- Lua itself would round a number to 14 digits.
local function digits(number)
  return string.format('%.0f', number)
end

local NOW_MICROS_TEXT = digits(NOW_MICROS)
local NOW_TEXT = string.sub(NOW_MICROS_TEXT, 1, -4)
local bytes_handled = 0

local function step_is_full()
  return bytes_handled >= STEP_BYTES
end

-- A full Redis lets a script go on once it has written, and never refuses a DEL.
local function write_even_if_full()
  call('DEL', KEYS[2])
end

-- An enqueue's first write, which a full Redis refuses. It also gives WAIT something to wait for
-- when a resend changes nothing else.
local function write_unless_full()
  call('HSET', key.meta, 'format', FORMAT)
end

-- One ring wakes one worker, which rings again if it leaves work behind. See bells.lua.
local function ring(bell)
  if call('EXISTS', family.bell .. bell) == 0 then call('RPUSH', family.bell .. bell, 1) end
end

local function read_many(command, source, names)
  if #names == 0 then return {} end
  local values = call(command, source, unpack(names, 1, math.min(#names, MOST_ARGUMENTS)))
  for from = MOST_ARGUMENTS + 1, #names, MOST_ARGUMENTS do
    local to = math.min(#names, from + MOST_ARGUMENTS - 1)
    for i, value in ipairs(call(command, source, unpack(names, from, to))) do
      values[from + i - 1] = value
    end
  end
  return values
end

local function set_of(list)
  local set = {}
  for _, member in ipairs(list) do set[member] = true end
  return set
end

local function words(text)
  local found = {}
  for word in string.gmatch(text or '', '%S+') do found[#found + 1] = word end
  return found
end

local function score_at(index, rank)
  return tonumber(call('ZRANGE', index, rank, rank, 'WITHSCORES')[2])
end

local function earlier(first, second)
  if first and second then return math.min(first, second) end
  return first or second
end

-- Empty tables are left out, since cjson cannot tell an empty list from an empty object.
local function reply(fields, blobs)
  for name, value in pairs(fields) do
    if type(value) == 'table' and next(value) == nil then fields[name] = nil end
  end
  fields.now = NOW
  return {cjson.encode(fields), blobs or {}}
end
