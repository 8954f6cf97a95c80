-- A task's signals: a queue for each name, in these fields of its hash (see steps.lua).
--
--   sent name, taken name   how many
--   signal number name      when it was sent, and its JSON, until it is taken
--   receipt id name         a digest of the JSON that was sent under this id
local steps = require('lib.steps')
local tasks = require('lib.tasks')

local signals = {}

local MAX_SIGNALS = 20000   -- store/steps.py words this

local function count(ctx, task, what, name)
  return tonumber(steps.get(ctx, task, what .. ' ' .. name) or 0)
end

local function first_field(ctx, task, name)
  local number = count(ctx, task, 'taken', name) + 1
  return 'signal ' .. number .. ' ' .. name, number
end

local function receipt_field(signal)
  return 'receipt ' .. signal.id .. ' ' .. signal.name
end

-- For an id that was used before: `duplicate`, or `conflict` if its value was another.
function signals.check_receipt(ctx, task, signal)
  local receipt = steps.get(ctx, task, receipt_field(signal))
  return receipt and (receipt == redis.sha1hex(signal.value) and 'duplicate' or 'conflict')
end

-- Returns why not, if there is no room for it.
function signals.add(ctx, task, signal)
  if (task.extra.signals or 0) >= MAX_SIGNALS then return 'too_many' end
  if not steps.has_room(task, #signal.value) then return 'too_large' end
  local number = count(ctx, task, 'sent', signal.name) + 1
  tasks.set(ctx, task, 'signals', (task.extra.signals or 0) + 1)
  steps.set(ctx, task, 'sent ' .. signal.name, number)
  steps.put(ctx, task, 'signal ' .. number .. ' ' .. signal.name, ctx.now_text .. ' ' .. signal.value)
  steps.put(ctx, task, receipt_field(signal), redis.sha1hex(signal.value))
end

function signals.has_any(ctx, task, name)
  return count(ctx, task, 'sent', name) > count(ctx, task, 'taken', name)
end

-- The oldest one's JSON, unless it was sent after `due`. That is then for a later receive().
function signals.take(ctx, task, name, due)
  local field, number = first_field(ctx, task, name)
  local stored = steps.get(ctx, task, field)
  local sent_at, value = string.match(stored or '', '^(%d+) (.*)$')
  if not stored or tonumber(sent_at) > (due or math.huge) then return nil end
  steps.remove(ctx, task, field, stored)
  steps.set(ctx, task, 'taken ' .. name, number)
  return value
end

return signals
