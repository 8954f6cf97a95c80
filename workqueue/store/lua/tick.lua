-- Fires one tick of a schedule. Of the workers that try, only the first finds it still due.
-- Takes: name, tick, next, overlap, draft, and the draft's body.
-- Returns: outcome (fired, skipped or lost), and the id of the run it made or yielded to.
--! use create

local known = call('HGET', key.schedules, input.name)
local schedule = known and cjson.decode(known)
local ticks = schedule and family.ticks .. schedule.source
if not schedule or input.tick > NOW or tonumber(call('ZSCORE', ticks, input.name)) ~= input.tick then
  return reply({outcome = 'lost'})
end

write_even_if_full()
local draft, last_run = input.draft, schedule.last_id and load_task(schedule.last_id)
draft.body = ARGV[2]
local obstacle = not input.overlap and last_run and not ENDED[last_run.state] and last_run.id
local is_refused = not obstacle and check_drafts({draft})[1]
obstacle = obstacle or draft.same_as

local outcome = (obstacle or is_refused) and 'skipped' or 'fired'
if outcome == 'fired' then
  create_tasks({draft})
  commit()
  ring_bells()
  schedule.last_id, schedule.last_run = draft.id, NOW
else
  schedule.skips, schedule.last_skip = (schedule.skips or 0) + 1, NOW
end
call('HSET', key.schedules, input.name, cjson.encode(schedule))
call('ZADD', ticks, input.next, input.name)
return reply({outcome = outcome, id = obstacle or draft.id})
