-- Asks to be told when a task ends or reports progress.
-- Takes: id, watcher. Returns: state (`deleted` if unknown); a completed task's result.
--! use records watchers

local place = call('HGET', key.places, input.id)
local state = place and parse_place(place) or 'deleted'
if ENDED[state] then return reply({state = state}, {call('HGET', key.results, input.id) or 'null'}) end
if place then
  write_even_if_full()
  add_watcher(input.id, input.watcher)
end
return reply({state = state})
