-- Asks to be told when a task ends or reports progress.
-- Takes: id, watcher. Returns: state (`deleted` if unknown); a completed task's result.
local format = require('lib.format')
local watchers = require('lib.watchers')

local ctx = ...
local status = ctx:call('HGET', ctx.keys.statuses, ctx.input.id)
local state = status and format.parse_status(status).state or 'deleted'
if format.ENDED[state] then return {state = state}, {ctx:call('HGET', ctx.keys.results, ctx.input.id) or 'null'} end
if status then
  ctx:write_even_if_full()
  watchers.add(ctx, ctx.input.id, ctx.input.watcher)
end
return {state = state}
