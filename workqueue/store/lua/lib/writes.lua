-- Writes are gathered and sent as one command per key, which is what makes a batch cheap.
--! use base

-- Scripts never roll back, so a task's new place is written before its old one is removed.
local WRITE_ORDER = {'RPUSH', 'LPUSH', 'ZADD', 'SADD', 'HSET', 'ZREM', 'SREM', 'HDEL'}

local gathered, tallies = {}, {}

local function arguments_for(command, target)
  local targets = gathered[command]
  if not targets then
    targets = {}
    gathered[command] = targets
  end
  local arguments = targets[target]
  if not arguments then
    arguments = {}
    targets[target] = arguments
  end
  return arguments
end

local function later(command, target, first, second)
  local arguments = arguments_for(command, target)
  local size = #arguments
  arguments[size + 1] = first
  if second then arguments[size + 2] = second end
end

-- The same for each of `ids`, with the score that goes before it or the value that follows it.
local function later_for_each(ids, command, target, score, value)
  local arguments = arguments_for(command, target)
  local size = #arguments
  if score or value then
    for i = 1, #ids do
      arguments[size + 1], arguments[size + 2], size = score or ids[i], value or ids[i], size + 2
    end
  elseif size == 0 and #ids <= MOST_ARGUMENTS then
    gathered[command][target] = {unpack(ids)}
  else
    for i = 1, #ids do arguments[size + i] = ids[i] end
  end
end

-- Adds to the field "measure:subject" of the meta hash.
local function tally(measure, subject, amount)
  local subjects = tallies[measure]
  if not subjects then
    subjects = {}
    tallies[measure] = subjects
  end
  subjects[subject] = (subjects[subject] or 0) + amount
end

local function flush_writes()
  for _, command in ipairs(WRITE_ORDER) do
    if gathered[command] then
      for target, arguments in pairs(gathered[command]) do
        for from = 1, #arguments, MOST_ARGUMENTS do
          local to = math.min(#arguments, from + MOST_ARGUMENTS - 1)
          call(command, target, unpack(arguments, from, to))
        end
      end
    end
  end
  for measure, subjects in pairs(tallies) do
    for subject, amount in pairs(subjects) do
      local field = measure .. ':' .. subject
      if amount ~= 0 and call('HINCRBY', key.meta, field, digits(amount)) == 0 then
        call('HDEL', key.meta, field)
      end
    end
  end
  gathered, tallies = {}, {}
end
