-- Turns bare entries into tasks, each in its place in the list. One that another worker has
-- adopted meanwhile is no longer found, so it is skipped.
-- Takes: queue, maybe position, new_tasks, and for each its entry and its body. Returns: maybe refusals.
local cleared = require('lib.cleared')
local create = require('lib.create')
local dependencies = require('lib.dependencies')
local entries = require('lib.entries')
local states = require('lib.states')
local util = require('lib.util')
local wakeups = require('lib.wakeups')

local VACATED = '{"vacated":true}'

local ctx = ...
local queue, by_entry, found = ctx.input.queue, {}, {}
for i = #ctx.input.new_tasks, 1, -1 do
  local new, entry = ctx.input.new_tasks[i], ctx.args[2 * i]
  new.body, new.index, by_entry[entry] = ctx.args[2 * i + 1], i - 1, by_entry[entry] or {}
  table.insert(by_entry[entry], new)
end
local from = entries.index_of(ctx, queue, ctx.input.position)
entries.walk(ctx, queue, from, util.STEP_TASKS, function(kind, _, entry, position)
  local new = kind == entries.BARE and by_entry[entry] and table.remove(by_entry[entry])
  if new then
    new.found_at, new.position, found[#found + 1] = position, new.queue == queue and position or nil, new
  end
end)

ctx:write_even_if_full()
ctx:write('SADD', ctx.keys.queues, queue)
cleared.check(ctx, queue, #found)
local refusals = create.check(ctx, found)
for _, refusal in ipairs(refusals) do refusal.index = found[refusal.index + 1].index end
if #refusals > 0 then return {refusals = refusals} end
create.store(ctx, found)

-- Tasks that are delayed, blocked, duplicates or for another queue leave the list.
local leaving = {}
for _, new in ipairs(found) do
  local stays = new.position and not new.same_as and ctx.loaded[new.id].state == 'pending'
  if not stays then leaving[#leaving + 1] = new.found_at end
end
states.commit(ctx)
for _, position in ipairs(leaving) do ctx:call('LSET', ctx.keys.list(queue), position, VACATED) end
if #leaving > 0 then ctx:call('LREM', ctx.keys.list(queue), #leaving, VACATED) end
dependencies.commit_and_resolve(ctx)
wakeups.send(ctx)
return {}
