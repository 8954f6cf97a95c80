-- Forgetting tasks: on an operator's word, by age, or to stay within a budget of bytes.
--! use dependencies

local function purge(tasks, fate)
  each_pinned(tasks, function(task, reference)
    if task.state == 'completed' then
      call('HSET', key.pinned, reference, call('HGET', key.results, task.id) or 'null')
    else
      announce(reference, fate)
    end
  end)
  for _, task in ipairs(tasks) do
    leave_state(task)
    if task.extra ~= NO_EXTRA then
      free_unique_key(task)
      tell_watchers(task, 'deleted null')
      if task.extra.parents and task.state ~= 'completed' then unlink_parents(task) end
      later('HDEL', key.parents, task.id)
      later('HDEL', key.attempts, task.id)
      later('HDEL', key.progress, task.id)
    end
    later('HDEL', key.records, task.id)
    later('HDEL', key.bodies, task.id)
    later('HDEL', key.results, task.id)
    loaded[task.id] = false
  end
end

-- An index whose record has vanished would otherwise stand at its head for ever.
local function load_indexed(index, ids)
  local tasks = {}
  for i, task in ipairs(load_tasks(ids)) do
    if task then tasks[#tasks + 1] = task else call('ZREM', index, ids[i]) end
  end
  return tasks
end

local function oldest_ended(states, most)
  local tasks, mixed = {}, false
  for _, state in ipairs(states) do
    local found = load_indexed(key[state], call('ZRANGE', key[state], 0, most - 1))
    mixed = #tasks > 0 and #found > 0
    for _, task in ipairs(found) do tasks[#tasks + 1] = task end
  end
  if mixed then table.sort(tasks, function(a, b) return a.ended < b.ended end) end
  return tasks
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

  local doomed, links = {}, 0
  for _, task in ipairs(oldest_ended(states, most)) do
    if #doomed == most or (excess <= 0 and tonumber(task.ended) > cutoff) then break end
    doomed[#doomed + 1] = task
    excess = excess - task.size - KEPT_OVERHEAD
    links = links + (task.extra.parents or 0)
    if links > STEP_TASKS * LINKS_PER_TASK_STEP then break end
  end
  purge(doomed, 'failed and is no longer kept')
  commit()
  return excess > 0 or expired > #doomed
end

local function trim_history(retention)
  local more_done = trim_states({'completed', 'canceled'}, retention.completed)
  return trim_states({'failed'}, retention.failed) or more_done
end
