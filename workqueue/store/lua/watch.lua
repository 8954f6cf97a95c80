-- Asks to be told when a task ends or reports progress.
-- Takes: id, watcher. Returns: state (`deleted` if unknown); a completed task's result.
--! use states

local task = load_task(input.id)
if not task then return reply({state = 'deleted'}) end
if ENDED[task.state] then
  return reply({state = task.state}, {call('HGET', key.results, task.id) or 'null'})
end

local watchers = {[input.watcher] = true}
for watcher in pairs(task.extra.watchers or NO_EXTRA) do watchers[watcher] = true end
write_even_if_full()
set_extra(task, 'watchers', watchers)
commit()
return reply({state = task.state})
