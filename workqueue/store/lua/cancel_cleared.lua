-- A step of the search for tasks whose list was emptied under them (see cleared.lua). No index has
-- those, so it reads every status. Returns: canceled (how many), and has_more.
local cleared = require('lib.cleared')
local dependencies = require('lib.dependencies')
local endings = require('lib.endings')
local format = require('lib.format')
local tasks = require('lib.tasks')
local util = require('lib.util')
local wakeups = require('lib.wakeups')

local ctx = ...
local keys = ctx.keys
if not ctx.cleared_at then return {canceled = 0, has_more = false} end
ctx:write_even_if_full()
local cursor, began = string.match(ctx:call('HGET', keys.meta, 'cleared_search') or '', '^(%d+) (%d+)$')
local page, moments, lost = ctx:call('HSCAN', keys.statuses, cursor or 0, 'COUNT', util.STEP_TASKS), {}, {}
for i = 1, #page[2], 2 do
  local _, queue, ready_at = string.match(page[2][i + 1], format.LISTED_STATUS)
  if queue then
    moments[queue] = moments[queue] or cleared.when(ctx, queue)
    if tonumber(ready_at) <= moments[queue] then lost[#lost + 1] = page[2][i] end
  end
end
for _, task in ipairs(tasks.load_many(ctx, lost)) do
  if task.state == 'pending' then
    task.popped = true
    endings.cancel(ctx, task, 'another client removed it from the list ' .. keys.list(task.queue))
  end
end
dependencies.commit_and_resolve(ctx)
wakeups.send(ctx)

-- A list that was emptied during the search needs another.
began = began or ctx.cleared_at
local is_at_end = tostring(page[1]) == '0'
local is_done = is_at_end and began == ctx.cleared_at
if is_done then
  ctx:call('HDEL', keys.meta, 'cleared_search', 'cleared_at')
  ctx:delete(keys.cleared)
else
  ctx:call('HSET', keys.meta, 'cleared_search', page[1] .. ' ' .. (is_at_end and ctx.cleared_at or began))
end
return {canceled = #lost, has_more = not is_done}
