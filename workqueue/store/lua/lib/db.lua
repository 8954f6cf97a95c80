-- The context's methods, through which a script reaches Redis.
--
-- Writes of one kind to one key are gathered into one command, which is what makes a batch cheap.
-- No script can tell: whatever else is done with a key first sends what was gathered for it.
local format = require('lib.format')
local permissions = require('lib.permissions')
local util = require('lib.util')

local db = {}

local MAX_ARGUMENTS = 4000   -- Lua's stack holds 8,000

local function send(ctx, key)
  local gathered = ctx.writes[key]
  if not gathered then return end
  ctx.writes[key] = nil
  if gathered.amounts then
    for field, amount in pairs(gathered.amounts) do
      if amount ~= 0 and redis.call('HINCRBY', key, field, util.digits(amount)) == 0 then
        redis.call('HDEL', key, field)
      end
    end
  end
  for from = 1, #gathered, MAX_ARGUMENTS do
    redis.call(gathered.command, key, unpack(gathered, from, math.min(#gathered, from + MAX_ARGUMENTS - 1)))
  end
end

local function gather(ctx, command, key)
  local gathered = ctx.writes[key]
  if not gathered or gathered.command ~= command then
    send(ctx, key)
    -- Other clients can spoil a queue's list. This fails now, and not halfway through the writes.
    if command == 'RPUSH' or command == 'LPUSH' then redis.call('LLEN', key) end
    gathered = {command = command}
    ctx.writes[key], ctx.written_keys[#ctx.written_keys + 1] = gathered, key
  end
  return gathered
end

function db.call(ctx, command, key, ...)
  if ctx.writes[key] then send(ctx, key) end
  return redis.call(command, key, ...)
end

-- Whether any of up to three keys does.
function db.exists(ctx, key, second, third)
  send(ctx, second)
  send(ctx, third)
  return db.call(ctx, 'EXISTS', key, second or key, third or key) > 0
end

function db.delete(ctx, key, other)
  send(ctx, other)
  db.call(ctx, 'DEL', key, other or key)
end

function db.read_many(ctx, command, key, names)
  local values = #names > 0 and db.call(ctx, command, key, unpack(names, 1, math.min(#names, MAX_ARGUMENTS))) or {}
  for from = MAX_ARGUMENTS + 1, #names, MAX_ARGUMENTS do
    local more = redis.call(command, key, unpack(names, from, math.min(#names, from + MAX_ARGUMENTS - 1)))
    for i = 1, #more do values[from + i - 1] = more[i] end
  end
  return values
end

function db.score_at(ctx, index, rank)
  return tonumber(db.call(ctx, 'ZRANGE', index, rank, rank, 'WITHSCORES')[2])
end

-- For a command that takes any number of members, or of pairs.
function db.write(ctx, command, key, first, second)
  local gathered = gather(ctx, command, key)
  local size = #gathered
  gathered[size + 1] = first
  if second then gathered[size + 2] = second end
end

-- The same for each of `ids`, with the score that goes before it or the value that follows it.
function db.write_each(ctx, command, key, ids, score, value)
  local gathered = gather(ctx, command, key)
  local size = #gathered
  if score or value then
    for i = 1, #ids do
      gathered[size + 1], gathered[size + 2], size = score or ids[i], value or ids[i], size + 2
    end
  else
    for i = 1, #ids do gathered[size + i] = ids[i] end
  end
end

-- Adds to a hash's field, which is removed when it reaches 0.
function db.add(ctx, key, field, amount)
  local gathered = gather(ctx, 'HINCRBY', key)
  gathered.amounts = gathered.amounts or {}
  gathered.amounts[field] = (gathered.amounts[field] or 0) + amount
end

function db.flush(ctx)
  for _, key in ipairs(ctx.written_keys) do send(ctx, key) end
  ctx.written_keys = {}
end

-- Comes before a script's first write, so that none is refused halfway. A full Redis lets a script
-- go on once it has written, and never refuses a DEL.
function db.write_even_if_full(ctx)
  permissions.check_commands(ctx)
  redis.call('DEL', ctx.absent_key)
end

-- The same for a script that brings new work. A full Redis refuses this first write, which also gives
-- WAIT something to wait for on a resend.
function db.write_unless_full(ctx)
  permissions.check_commands(ctx)
  db.call(ctx, 'HSET', ctx.keys.meta, 'format', ctx.stored_format or format.VERSION)
end

function db.step_is_full(ctx)
  return ctx.bytes_handled >= util.STEP_BYTES
end

return db
