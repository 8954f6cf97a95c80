-- A worker hands back what it holds and signs off. Takes: worker, has_crashed.
-- Returns: has_more, until all its tasks are back.
local dependencies = require('lib.dependencies')
local fleet = require('lib.fleet')
local wakeups = require('lib.wakeups')

local ctx = ...
ctx:write_even_if_full()
local _, is_gone = fleet.retire(ctx, ctx.input.worker, ctx.input.has_crashed)
dependencies.commit_and_resolve(ctx)
wakeups.send(ctx)
return {has_more = not is_gone}
