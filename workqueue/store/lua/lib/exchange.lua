-- The parts of a worker's round trip. exchange.lua has them all; claim.lua and report.lua have
-- half each, since Redis pays on every call for all that a script defines.
--
-- Takes: worker, retention, and maybe reports and completions (outcomes.lua), demand (claim.lua)
-- and nudge, to end its wait.
-- Returns: registered, has_chores, queues, and maybe due, bare, rated (positions) and unfilled (the
-- part of the demand for which there is nothing more); the claimed entries.
--! use outcomes history claim

local registered, has_chores, next_due = false, false, nil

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

local function check_in()
  write_even_if_full()
  registered = call('ZADD', key.workers, 'XX', 'CH', NOW_TEXT, input.worker) == 1 or
    call('HEXISTS', key.profiles, input.worker) == 1
end

local function take_reports()
  if input.reports then apply_reports(input.worker, input.reports) end
  if input.completions then apply_completions(input.worker, input.completions) end
  has_chores = settle_and_trim(input.retention)
end

local function promote_due()
  if call('EXISTS', key.retry, key.scheduled) > 0 then
    next_due = earlier(promote('retry'), promote('scheduled'))
  end
end

local function meet_demand()
  if not registered or call('SISMEMBER', key.stopping, input.worker) == 1 then return {} end
  bytes_handled = 0
  return claim_tasks(input.worker, input.demand)
end

local function answer(outcome, claimed)
  if registered and input.nudge then ring('@' .. input.worker) end
  ring_bells(input.demand and input.worker)
  outcome.registered, outcome.has_chores = registered, has_chores
  outcome.due = earlier(next_due, outcome.due)
  return reply(outcome, claimed)
end
