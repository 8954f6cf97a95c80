-- Forgetting tasks: on an operator's word, by age, or to stay within a budget of bytes.
--! use dependencies

local function erase(ids)
  for _, hash in ipairs({key.places, key.records, key.bodies, key.results}) do
    later_for_each(ids, 'HDEL', hash)
  end
end

local function purge(task, fate)
  leave_state(task)
  if task.state ~= 'completed' then
    announce(task, fate)
  elseif task.extra.pinned and call('HEXISTS', key.pins, reference_to(task)) == 1 then
    call('HSET', key.pinned, reference_to(task), call('HGET', key.results, task.id) or 'null')
  end
  unpin_parents(task)
  free_unique_key(task)
  tell_watchers({task.id}, 'deleted')
  if task.extra.attempts then later('HDEL', key.attempts, task.id) end
  if task.extra.progress then later('HDEL', key.progress, task.id) end
  erase({task.id})
  loaded[task.id] = false
end

local function oldest_crowds(states, most)
  local crowds = {}
  for _, state in ipairs(states) do
    local found, vanished = crowds_of(call('ZRANGE', key[state], 0, most - 1))
    for _, crowd in ipairs(found) do crowds[#crowds + 1] = crowd end
    if #vanished > 0 then
      later_for_each(vanished, 'ZREM', key[state])
      erase(vanished)
    end
  end
  table.sort(crowds, function(a, b) return a.run.ended < b.run.ended end)
  return crowds
end

-- Returns true if there may be more to trim.
local function trim_states(states, policy)
  local cutoff, excess, kept, expired = NOW - policy.age, -policy.bytes, 0, 0
  for _, state in ipairs(states) do
    local count = call('ZCARD', key[state])
    if count > 0 then
      kept = kept + count
      expired = expired + call('ZCOUNT', key[state], '-inf', cutoff)
      excess = excess + (call('HGET', key.meta, 'bytes:' .. state) or 0)
    end
  end
  local over_budget = excess > 0 and math.ceil(kept * excess / (excess + policy.bytes)) or 0
  local most = math.min(math.max(expired, over_budget), 2 * STEP_TASKS)
  if most == 0 then return false end

  local trimmed = 0
  for _, crowd in ipairs(oldest_crowds(states, most)) do
    local ids, weight = crowd.ids, tonumber(crowd.run.weight)
    local wanted = tonumber(crowd.run.ended) <= cutoff and #ids or math.ceil(excess / weight)
    for i = #ids, math.max(math.min(wanted, most - trimmed), 0) + 1, -1 do ids[i] = nil end
    if #ids == 0 then break end
    if crowd.is_marked then
      for _, task in ipairs(load_tasks(ids)) do purge(task, 'failed and is no longer kept') end
    else
      leave(crowd, ids)
      erase(ids)
    end
    trimmed, excess = trimmed + #ids, excess - weight * #ids
  end
  commit()
  return excess > 0 or expired > trimmed
end

-- A task that is still being linked has not pinned its parents' results yet, so that goes first.
local function settle_and_trim(retention)
  if commit_and_settle() then return true end
  local more_done = trim_states({'completed', 'canceled'}, retention.completed)
  local more_failed = trim_states({'failed'}, retention.failed)
  return more_done or more_failed or call('EXISTS', key.settling) == 1
end
