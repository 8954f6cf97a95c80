-- Reads a step's worth of the results of a task's parents, in order. Takes: id, skip.
local dependencies = require('lib.dependencies')
local util = require('lib.util')

local ctx = ...
return {}, dependencies.parent_results(ctx, ctx.input.id, ctx.input.skip, 2 * util.STEP_TASKS, util.STEP_BYTES)
