-- Runs failed or canceled tasks again, and delayed ones now.
-- Answers: done, linking (done, unless a parent cancels it again), duplicate (another task has its
-- unique key), or the state that forbids it.
--! use operate

return operate(function(task)
  if task.state == 'scheduled' or task.state == 'retry' then
    push_back(task)
    return 'done'
  end
  if task.state ~= 'failed' and task.state ~= 'canceled' then return task.state end
  if task.extra.unique then
    if unique_holder(task.extra.unique) then return 'duplicate' end
    call('HSET', key.unique, task.extra.unique, task.id)
  end
  for _, name in ipairs({'left', 'retried', 'crashes', 'reason', 'progress'}) do
    set_extra(task, name, nil)
  end
  later('HDEL', key.progress, task.id)
  if task.extra.parents then
    block_on_parents(task)
    return 'linking'
  end
  push_back(task)
  return 'done'
end)
