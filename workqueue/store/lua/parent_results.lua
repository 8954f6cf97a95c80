-- Reads a step's worth of the results of a task's parents, in order.
-- Takes: id, skip. Returns: the results.
--! use dependencies

return reply({}, parent_results(input.id, input.skip, 2 * STEP_TASKS, STEP_BYTES))
