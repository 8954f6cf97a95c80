-- What a task has stored with step(), sleep(), receive() and map(), and the signals sent to it.
--
-- It is all in one hash, which goes when the task does:
--
--   #number             a step's JSON (Step in protocol.py), numbered in the order of their first calls
--   kind nth name       that number, for the nth call of this kind and name in a run
--   =number             a step's value
--   =number.index       the outcome of a map's child (see outcomes.lua)
--   and the fields of signals.lua.
--
-- The task's extra has the count of its `steps`, and the bytes that it has `stored`.
local deadlines = require('lib.deadlines')
local tasks = require('lib.tasks')

local steps = {}

local MAX_STEPS, MAX_BYTES = 20000, 512 * 1024 * 1024   -- store/steps.py words these
local FIELD_OVERHEAD, STEP_OVERHEAD = 60, 200           -- bytes that Redis spends beyond the text

function steps.get(ctx, task, field)
  return task.extra.stored and ctx:call('HGET', ctx.keys.steps .. task.id, field) or nil
end

function steps.set(ctx, task, field, value)
  ctx:write('HSET', ctx.keys.steps .. task.id, field, value)
end

local function count_bytes(ctx, task, bytes)
  tasks.set(ctx, task, 'stored', (task.extra.stored or 0) + bytes)
end

-- For a field that is new.
function steps.put(ctx, task, field, value)
  steps.set(ctx, task, field, value)
  count_bytes(ctx, task, #field + #value + FIELD_OVERHEAD)
end

function steps.remove(ctx, task, field, value)
  ctx:write('HDEL', ctx.keys.steps .. task.id, field)
  count_bytes(ctx, task, -(#field + #value + FIELD_OVERHEAD))
end

function steps.has_room(task, bytes)
  return (task.extra.stored or 0) + bytes <= MAX_BYTES
end

function steps.value_field(number, index)
  return '=' .. number .. (index and '.' .. index or '')
end

function steps.at(ctx, task, number)
  local json = steps.get(ctx, task, '#' .. number)
  return json and cjson.decode(json)
end

function steps.save(ctx, task, step)
  steps.set(ctx, task, '#' .. step.number, cjson.encode(step))
end

local function name_field(call)
  return call.kind .. ' ' .. call.nth .. ' ' .. call.name
end

-- The step that a call (StepCall in protocol.py) stands for. One that is new must be saved.
-- If there is no room for it, the second result says why.
function steps.find_or_add(ctx, task, call)
  local number = steps.get(ctx, task, name_field(call))
  if number then return steps.at(ctx, task, number) end
  number = (task.extra.steps or 0) + 1
  if number > MAX_STEPS then return nil, 'too_many' end
  if not steps.has_room(task, #(call.value or '')) then return nil, 'too_large' end
  if number == 1 then deadlines.lift(ctx, task) end
  tasks.set(ctx, task, 'steps', number)
  steps.set(ctx, task, name_field(call), number)
  count_bytes(ctx, task, 2 * #call.name + STEP_OVERHEAD)
  return {number = number, kind = call.kind, name = call.name, nth = call.nth, started = ctx.now - (call.took or 0)}
end

-- The JSON of up to `most` of the latest, a line each.
function steps.latest(ctx, task, most)
  local key, fields, lines = ctx.keys.steps .. task.id, {}, {}
  for number = math.max(task.extra.steps - most, 0) + 1, task.extra.steps do fields[#fields + 1] = '#' .. number end
  for _, json in ipairs(ctx:read_many('HMGET', key, fields)) do lines[#lines + 1] = json or nil end
  return table.concat(lines, '\n')
end

return steps
