-- A result that nobody has read yet is kept in an index of its own, outside the history's budget.
local format = require('lib.format')
local states = require('lib.states')

local results = {}

function results.is_unread(status)
  return format.index_of(status.state, status.lease) == 'unread'
end

-- The lease of a completed task or batch, changed to name another index.
function results.lease_in(index, lease)
  return format.lease(lease.worker, index, lease.started, lease.ended, lease.weight)
end

function results.mark_read(ctx, task)
  if results.is_unread(task) then states.move(ctx, task, 'completed', results.lease_in('with_result', task.lease)) end
end

function results.mark_batch_read(ctx, batch)
  if results.is_unread(batch) then
    states.move_batch(ctx, batch, 'completed', results.lease_in('with_result', batch.lease))
  end
end

return results
