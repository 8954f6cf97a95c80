-- Cancels tasks. Answers: done, asked (its worker is told), or the state that forbids it.
--! use operate

return operate(function(task)
  if ENDED[task.state] then return task.state end
  if task.state == 'active' then
    set_extra(task, 'cancel', true)
    redis.pcall('PUBLISH', family.inbox .. task.run.worker, task.id .. ' cancel null')
    return 'asked'
  end
  end_task(task, 'canceled', 'canceled before it ran')
  return 'done'
end)
