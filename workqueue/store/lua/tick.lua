-- Fires one tick of a schedule. Of the workers that try, only the first finds it still due.
-- Takes: name, tick, next, overlap, new_task, and its body.
-- Returns: outcome (fired, skipped or lost), and the id of the task it made or yielded to.
local create = require('lib.create')
local format = require('lib.format')
local states = require('lib.states')
local tasks = require('lib.tasks')
local wakeups = require('lib.wakeups')

local ctx = ...
local input, new = ctx.input, ctx.input.new_task
local known = ctx:call('HGET', ctx.keys.schedules, input.name)
local schedule = known and cjson.decode(known)
local ticks = schedule and ctx.keys.ticks .. schedule.source
if not schedule or input.tick > ctx.now or tonumber(ctx:call('ZSCORE', ticks, input.name)) ~= input.tick then
  return {outcome = 'lost'}
end

ctx:write_even_if_full()
new.body = ctx.args[2]
local last = schedule.last_id and tasks.load(ctx, schedule.last_id)
local obstacle = not input.overlap and last and not format.ENDED[last.state] and last.id
local is_refused = not obstacle and create.check(ctx, {new})[1]
obstacle = obstacle or new.same_as

local outcome = (obstacle or is_refused) and 'skipped' or 'fired'
if outcome == 'fired' then
  create.store(ctx, {new})
  states.commit(ctx)
  wakeups.send(ctx)
  schedule.last_id, schedule.last_run = new.id, ctx.now
else
  schedule.skips, schedule.last_skip = (schedule.skips or 0) + 1, ctx.now
end
ctx:write('HSET', ctx.keys.schedules, input.name, cjson.encode(schedule))
ctx:write('ZADD', ticks, input.next, input.name)
return {outcome = outcome, id = obstacle or new.id}
