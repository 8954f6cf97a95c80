-- A worker's round trip: it reports on tasks and claims more.
-- Takes: worker, and maybe reports and completions (outcomes.lua), retention (history.lua),
-- demand (claim.lua) and nudge, to end its wait.
-- Returns: registered, has_chores, queues, and maybe due, bare, rated (positions) and unfilled (the
-- part of the demand for which there is nothing more); the claimed entries.
--! use outcomes history claim

-- Returns the next due time, which is in the past if this step could not move them all.
local function promote(state)
  local due = score_at(key[state], 0)
  if not due or due > NOW then return due end
  local ids = call('ZRANGEBYSCORE', key[state], '-inf', NOW, 'LIMIT', 0, STEP_TASKS)
  for _, task in ipairs(load_indexed(key[state], ids)) do
    push_back(task)
    if step_is_full() then break end
  end
  commit()
  return score_at(key[state], 0)
end

write_even_if_full()
local me = input.worker
local registered = call('ZADD', key.workers, 'XX', 'CH', NOW_TEXT, me) == 1 or
  call('HEXISTS', key.profiles, me) == 1

local has_chores = false
if input.reports then apply_reports(me, input.reports) end
if input.completions then apply_completions(me, input.completions) end
if input.retention then
  has_chores = settle_and_trim(input.retention)
elseif input.reports or input.completions then
  has_chores = commit_and_settle()
end

local next_due = call('EXISTS', key.retry, key.scheduled) > 0 and
  earlier(promote('retry'), promote('scheduled')) or nil

local outcome, entries = {}, nil
if input.demand and registered and call('SISMEMBER', key.stopping, me) == 0 then
  bytes_handled = 0
  outcome, entries = claim_tasks(me, input.demand)
end

if registered and input.nudge then ring('@' .. me) end
ring_bells(input.demand and me)
outcome.registered, outcome.has_chores = registered, has_chores
outcome.due = earlier(next_due, outcome.due)
return reply(outcome, entries)
