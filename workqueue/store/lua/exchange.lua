-- A worker's round trip: reports on its tasks, moves on those that are due, and claims more.
-- Takes: worker, retention, and maybe reports and completions (outcomes.lua), demand (claim.lua)
-- and nudge, to end its wait.
-- Returns: registered, has_chores, queues, and maybe due, bare, rated (positions) and unfilled (the part of the
-- demand for which there is nothing more); the claimed entries.
--! use outcomes claim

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
local registered = call('HEXISTS', key.profiles, input.worker) == 1
if registered then call('ZADD', key.workers, NOW_TEXT, input.worker) end

if input.reports then apply_reports(input.worker, input.reports) end
if input.completions then apply_completions(input.worker, input.completions) end
local has_chores
if input.reports or input.completions then
  has_chores = settle_and_trim(input.retention)
else
  has_chores = commit_and_settle()
end
local due = earlier(promote('retry'), promote('scheduled'))

local outcome, claimed = {}, {}
if registered and input.demand and call('SISMEMBER', key.stopping, input.worker) == 0 then
  bytes_handled = 0
  outcome, claimed = claim_tasks(input.worker, input.demand)
end
if registered and input.nudge then ring('@' .. input.worker) end
ring_bells(input.demand and input.worker)

outcome.registered, outcome.has_chores, outcome.due = registered, has_chores, earlier(due, outcome.due)
return reply(outcome, claimed)
