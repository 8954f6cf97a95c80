-- Fires one tick of a schedule. Of the workers that try, only the first finds it still due.
-- Takes: name, overlap, new_task and its body; and tick and next, unless an operator runs it by hand.
-- Returns: outcome (`lost`, or as in ScheduleRun in model/views.py), and the id of the task that it
-- made or yielded to.
local create = require('lib.create')
local format = require('lib.format')
local states = require('lib.states')
local tasks = require('lib.tasks')
local wakeups = require('lib.wakeups')

local DOUBLE_CLICK = 5000   -- ms

local ctx = ...
local input, new = ctx.input, ctx.input.new_task
local known = ctx:call('HGET', ctx.keys.schedules, input.name)
if not known then return {outcome = 'lost'} end
local schedule = cjson.decode(known)
local ticks = ctx.keys.ticks .. schedule.source
if input.tick and (input.tick > ctx.now or tonumber(ctx:call('ZSCORE', ticks, input.name)) ~= input.tick) then
  return {outcome = 'lost'}
end

local function fire()
  local last = schedule.last_id and tasks.load(ctx, schedule.last_id)
  local is_repeat = not input.tick and schedule.was_by_hand and math.abs(ctx.now - schedule.last_run) < DOUBLE_CLICK
  if last and is_repeat then return 'just_enqueued', last.id end
  if last and not input.overlap and not format.ENDED[last.state] then return 'overlap', last.id end
  if create.check(ctx, {new})[1] then return 'refused', new.id end
  if new.same_as then return 'duplicate', new.same_as end
  create.store(ctx, {new})
  states.commit(ctx)
  wakeups.send(ctx)
  schedule.last_id, schedule.last_run, schedule.was_by_hand = new.id, ctx.now, not input.tick or nil
  return 'enqueued', new.id
end

if input.tick then ctx:write_even_if_full() else ctx:write_unless_full() end
new.body = ctx.args[2]
local outcome, id = fire()
if input.tick then
  if outcome ~= 'enqueued' then schedule.skips, schedule.last_skip = (schedule.skips or 0) + 1, ctx.now end
  ctx:write('ZADD', ticks, input.next, input.name)
end
ctx:write('HSET', ctx.keys.schedules, input.name, cjson.encode(schedule))
return {outcome = outcome, id = id}
