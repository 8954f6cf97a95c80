-- Whether a worker in burst mode still has anything to wait for.
-- Takes: worker, queues. Returns: has_work.
--! use fleet

local function has_work()
  for _, queue in ipairs(input.queues) do
    local waits = waiting_in(queue) > 0 or call('HEXISTS', key.meta, 'retry:' .. queue) == 1
    if waits and call('SISMEMBER', key.paused, queue) == 0 then return true end
  end
  local sees_subscriptions = is_subscribed(input.worker)
  local workers = call('ZRANGE', key.workers, 0, -1, 'WITHSCORES')
  for i = 1, #workers, 2 do
    local worker = workers[i]
    local looks_dead = NOW - workers[i + 1] >= DEAD_AFTER
    if sees_subscriptions then looks_dead = not is_subscribed(worker) end
    if (looks_dead or worker == input.worker) and call('EXISTS', family.held .. worker) == 1 then
      return true
    end
  end
  return call('EXISTS', key.settling) == 1
end

return reply({has_work = has_work()})
