-- What a task is charged when its worker is taken for dead, and let off if that was wrong.
--
-- From its second crash a task is a suspect. The suspects of one crash are split into cohorts, and
-- a worker holds one cohort at a time, so each further crash narrows down which task is to blame.
local attempts = require('lib.attempts')
local format = require('lib.format')
local tasks = require('lib.tasks')

local crashes = {}

local SUSPECT = 2          -- crashes
local FREE = 4             -- crashes that use no retry
local COHORTS = 4          -- that one is split into
local KEPT_LEASES = 5
-- Or a handler that freezes each worker past its lease and then fails would never be counted.
local MAX_PARDONS = 4
local FIELDS = {'crashes', 'cohort', 'owes_retry', 'revoked', 'pardons'}

-- By type where there are several, since one type is usually to blame; or else by age.
local function split(suspects, prefix, cohorts)
  table.sort(suspects, function(a, b) return a.ready_at < b.ready_at end)
  local rank_of, types = {}, 0
  for _, task in ipairs(suspects) do
    if not rank_of[task.type] then rank_of[task.type], types = types, types + 1 end
  end
  for i, task in ipairs(suspects) do
    local share = types > 1 and rank_of[task.type] / types or (i - 1) / #suspects
    cohorts[task] = prefix .. math.floor(share * COHORTS)
  end
end

-- Returns the function that charges each of the tasks that a dead worker `held`.
function crashes.charger(ctx, worker, held)
  local old_suspects, new_suspects, cohorts = {}, {}, {}
  for _, task in ipairs(held) do
    local count = (task.extra.crashes or 0) + 1
    if count >= SUSPECT then table.insert(count > SUSPECT and old_suspects or new_suspects, task) end
  end
  local crash = string.sub(redis.sha1hex(worker .. ctx.now_micros_text), 1, 10)
  split(old_suspects, crash .. 'old', cohorts)
  split(new_suspects, crash .. 'new', cohorts)

  return function(task)
    tasks.set(ctx, task, 'crashes', (task.extra.crashes or 0) + 1)
    tasks.set(ctx, task, 'cohort', cohorts[task])
    -- The next worker to claim it takes the retry, since only a worker knows every task's policy.
    local owes_retry = task.extra.crashes > FREE and #old_suspects == 1
    tasks.set(ctx, task, 'owes_retry', owes_retry and (#held == 1 and 'alone' or 'shared') or nil)
    attempts.add(ctx, task, {error = 'its worker died'})
  end
end

-- The worker may be alive after all, and its run may yet succeed.
function crashes.remember_lease(ctx, task, is_charged)
  local revoked, lease = {unpack(task.extra.revoked or {})}, task.lease
  if #revoked == KEPT_LEASES then table.remove(revoked, 1) end
  table.insert(revoked, {worker = lease.worker, token = lease.token, started = lease.started,
                         slot = task.extra.slot, retried = task.extra.retried, steps = task.extra.steps,
                         is_charged = is_charged})
  tasks.set(ctx, task, 'revoked', revoked)
end

-- Call it when a revoked lease is back in force, or a success after its time-out would count.
function crashes.forget_lease(ctx, task, lease)
  local others = {}
  for _, old in ipairs(task.extra.revoked) do
    if old.worker ~= lease.worker or old.token ~= lease.token then others[#others + 1] = old end
  end
  tasks.set(ctx, task, 'revoked', others[1] and others or nil)
end

-- For a run that has got as far as a wait. A task that lives for months meets many crashes.
function crashes.clear(ctx, task)
  for _, name in ipairs(FIELDS) do tasks.set(ctx, task, name, nil) end
end

local function pardon(ctx, task, old)
  local count = task.extra.crashes - 1
  old.is_charged = false
  tasks.set(ctx, task, 'pardons', (task.extra.pardons or 0) + 1)
  tasks.set(ctx, task, 'crashes', count > 0 and count or nil)
  tasks.set(ctx, task, 'owes_retry', nil)
  if count < SUSPECT then tasks.set(ctx, task, 'cohort', nil) end
  attempts.remove(ctx, task, old)
end

-- For a worker that has spoken of a lease that was taken back, and so did not crash. If a success
-- under that lease would still count, it returns the lease, and what remember_lease() noted.
function crashes.forgive(ctx, task, worker, token, has_succeeded)
  for _, old in ipairs(task.extra.revoked or {}) do
    if old.worker == worker and old.token == token then
      if old.is_charged and (has_succeeded or (task.extra.pardons or 0) < MAX_PARDONS) then pardon(ctx, task, old) end
      return format.lease(worker, token, old.started, '-', '-'), old
    end
  end
end

return crashes
