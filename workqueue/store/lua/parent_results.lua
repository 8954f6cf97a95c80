-- Reads a step's worth of the results of a task's parents, in order.
-- Takes: id, skip. Returns: the results.
--! use dependencies

local all, references = words(call('HGET', key.parents, input.id)), {}
for i = 1, STEP_TASKS * 4 do references[i] = all[input.skip + i] end

local results = {}
for i, parent in ipairs(load_referenced(references)) do
  results[i] = parent and call('HGET', key.results, parent.id) or
    call('HGET', key.pinned, references[i]) or 'null'
  bytes_handled = bytes_handled + #results[i]
  if step_is_full() then break end
end
return reply({}, results)
