-- Reads a step's worth of the results of a task's parents, in order.
-- Takes: id, skip. Returns: the results.
--! use dependencies

local references = call('LRANGE', family.parents .. input.id, input.skip, input.skip + 2 * STEP_TASKS - 1)
local results = {}
for i, parent in ipairs(load_referenced(references)) do
  results[i] = parent and call('HGET', key.results, parent.id) or
    call('HGET', key.pinned, references[i]) or 'null'
  bytes_handled = bytes_handled + #results[i]
  if step_is_full() then break end
end
return reply({}, results)
