-- Reads a step's worth of the outcomes of a task's parents, in order. Takes: id, skip.
local dependencies = require('lib.dependencies')
local tasks = require('lib.tasks')
local util = require('lib.util')

local ctx = ...
local task = tasks.load(ctx, ctx.input.id)
return {}, task and dependencies.parent_results(ctx, task, ctx.input.skip, 2 * util.STEP_TASKS, util.STEP_BYTES)
