-- A task is stored as its status, its record and its body. The first two are lines of fields:
--
--   status  state queue detail
--   record  ready_at type retries size created extra
--
-- A listed task's detail is "ready_at type". A claimed or ended one's is its lease, "worker token
-- started ended weight", where weight is what it counts for in the history's budget. Tasks that
-- are claimed or completed together share one status, so they move without their records being
-- written. A mark after the state tells of an `extra` in the record: `*` if the task can still move
-- with others, and `+` if it cannot. A completed task has no token; if it has a result, that field
-- names its index.
--
-- `ready_at` is in microseconds, and other times in milliseconds. `type` is percent-encoded.
-- `retries` is the count it began with. A field with no value is `-`. `extra` is JSON with any of:
-- left and retried (retries), attempts, due, cancel, reason, unique, fingerprint, progress, logs,
-- recall (act.lua), lane (its wait set) and sorted_by (buckets.lua); slot, booked and turn
-- (limits.lua); expires, deadline and interrupted (deadlines.lua); follow_up, follows and replaced
-- (debounce.lua); crashes, owes_retry, cohort, revoked and pardons (crashes.lua); group, kept_as,
-- holds and weighed (failures.lua); pinned, parents, checked, waits, allow_failure and tolerated
-- (dependencies.lua); steps and stored (steps.lua); signals; awaits (waits.lua); maps, child_of and
-- dropped (children.lua); revivals and turns_above (map.lua).
local util = require('lib.util')

local format = {
  VERSION = 2, ENDED = {completed = true, failed = true, canceled = true},
  COMPLETED_INDEXES = {'completed', 'with_result', 'unread'},
  ANY_TYPE = '*', EMPTY_TYPE = '%',
  PLAIN = '', LIGHT = '*', ALONE = '+',
}

-- The extras that a batch can handle. Those that are `true` count for nothing once it has completed.
format.LIGHT_FIELDS = {
  fingerprint = false, expires = false, unique = false, deadline = true, slot = true, booked = true, turn = true,
}

-- Workers of format 1 know only `+`.
function format.mark_for(ctx, extra)
  local mark = format.PLAIN
  for name in pairs(extra) do
    if format.LIGHT_FIELDS[name] == nil or ctx.is_old_format then return format.ALONE end
    mark = format.LIGHT
  end
  return mark
end

-- It rises within a call too, so that it gives the order of tasks.
function format.next_ready_at(ctx)
  ctx.last_ready_at = ctx.last_ready_at + 1
  return util.digits(ctx.last_ready_at)
end

function format.lease(worker, token, started, ended, weight)
  return {worker = worker, token = token, started = started, ended = ended, weight = weight,
          line = worker .. ' ' .. token .. ' ' .. started .. ' ' .. ended .. ' ' .. weight}
end

function format.status(state, mark, queue, lease)
  return state .. mark .. ' ' .. queue .. ' ' .. (lease and lease.line or '-')
end

function format.listed_status(mark, queue, ready_at, task_type)
  return 'pending' .. mark .. ' ' .. queue .. ' ' .. ready_at .. ' ' .. task_type
end

-- Matches its mark, queue, ready_at and type.
format.LISTED_STATUS = '^pending([*+]?) ([^ ]+) (%d+) (.*)'

-- Returns state, mark, queue and maybe lease, in a table.
function format.parse_status(line)
  local state, mark, queue, detail = string.match(line, '^(%l+)([*+]?) ([^ ]+) (.*)$')
  local status = {state = state, mark = mark, queue = queue, lease = false}
  if state == 'active' or format.ENDED[state] then
    status.lease = format.lease(string.match(detail, '^(%S+) (%S+) (%S+) (%S+) (%S+)$'))
  end
  return status
end

function format.is_claimed(status, worker, token)
  return status.state == 'active' and status.lease.token == token and status.lease.worker == worker
end

-- The name of the sorted set that a task in this state is in.
function format.index_of(state, lease)
  return state == 'completed' and lease.token ~= '-' and lease.token or state
end

function format.record(ready_at, task_type, retries, size, created, extra)
  return ready_at .. ' ' .. task_type .. ' ' .. retries .. ' ' .. size .. ' ' .. created .. ' ' .. extra
end

function format.parse_record(line)
  return string.match(line, '^([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) (.*)$')
end

-- What a queue's list holds. `counts` is further fields, each followed by a comma.
function format.entry(id, ready_at, created, retries, counts, body)
  if string.sub(ready_at, 1, -4) ~= created then counts = counts .. '"created":' .. created .. ',' end
  if retries == '-' then retries = '0,"inherit":true' end
  return '{"id":"' .. id .. '","stamp":' .. ready_at .. ',"retries":' .. retries .. ',' .. counts ..
    string.sub(body, 2)
end

-- Matches the id and ready_at of an entry that WorkQueue made.
format.ENTRY_HEAD = '^{"id":"([^"]+)","stamp":(%d+),'

function format.ready_at_in(entry)
  return tonumber((select(2, string.match(entry, format.ENTRY_HEAD))))
end

return format
