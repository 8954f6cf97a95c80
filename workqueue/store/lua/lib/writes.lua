-- Writes are gathered and sent as one command per key, which is what makes a batch cheap.
--! use base

-- Scripts never roll back, so a task's new place is written before its old one is removed.
local WRITE_ORDER = {'RPUSH', 'LPUSH', 'ZADD', 'SADD', 'HSET', 'ZREM', 'SREM', 'HDEL'}

local gathered, tallies = {}, {}

local function later(command, target, first, second)
  local targets = gathered[command]
  if not targets then
    targets = {}
    gathered[command] = targets
  end
  local arguments = targets[target]
  if not arguments then
    arguments = {size = 0}
    targets[target] = arguments
  end
  local size = arguments.size + 1
  arguments[size] = first
  if second then
    size = size + 1
    arguments[size] = second
  end
  arguments.size = size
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
        for from = 1, arguments.size, MOST_ARGUMENTS do
          local to = math.min(arguments.size, from + MOST_ARGUMENTS - 1)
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
