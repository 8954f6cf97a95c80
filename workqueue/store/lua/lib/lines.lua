-- A task is stored as its place, its record and its body. Places and records are lines of fields:
--
--   place   state queue detail
--   record  stamp type retries size created extra
--
-- A listed task's detail is "stamp type". A claimed or ended one's is its run, "worker token
-- started ended weight", where weight is what it counts for in the history's budget. Tasks that
-- are claimed or completed together share one place, so they move without their records being
-- read. A `+` after the state marks a task that cannot, because its record has an `extra`.
--
-- `stamp` is when the task became ready, in microseconds; other times are milliseconds. `type` is
-- percent-encoded. `retries` is the count it began with. A field with no value is `-`.
-- `extra` is JSON with any of: left and retried (retries), attempts, crashes, due, cancel, reason,
-- unique, fingerprint, lane, slot, booked, group, progress, pinned, parents, checked and waits.
--! use base

local last_stamp = NOW_MICROS

local function new_stamp()
  last_stamp = last_stamp + 1
  return digits(last_stamp)
end

local function place_line(state, queue, detail, is_marked)
  return state .. (is_marked and '+ ' or ' ') .. queue .. ' ' .. detail
end

local function listed_place(queue, stamp, task_type, is_marked)
  return (is_marked and 'pending+ ' or 'pending ') .. queue .. ' ' .. stamp .. ' ' .. task_type
end

local function record_line(stamp, task_type, retries, size, created, extra)
  return stamp .. ' ' .. task_type .. ' ' .. retries .. ' ' .. size .. ' ' .. created .. ' ' .. extra
end

-- What a queue's list holds. `counts` is further fields, each followed by a comma.
local function entry_line(id, stamp, retries, counts, body)
  if retries == '-' then retries = '0,"inherit":true' end
  return '{"id":"' .. id .. '","stamp":' .. stamp .. ',"retries":' .. retries .. ',' .. counts ..
    string.sub(body, 2)
end
