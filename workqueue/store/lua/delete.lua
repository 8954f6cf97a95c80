-- Forgets tasks. Answers: done, or active.
--! use operate

return operate(function(task)
  if task.state == 'active' then return 'active' end
  purge(task, 'was deleted')
  return 'done'
end)
