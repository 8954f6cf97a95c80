-- What the history counts for, and how much was trimmed before its age.
-- Returns: the fields of HistoryStats (model/views.py).
local history = require('lib.history')

local ctx = ...
local bytes = history.bytes(ctx)
local trimmed = ctx:call('HMGET', ctx.keys.meta, 'trimmed:completed', 'trimmed:failed')
return {
  completed_bytes = bytes.completed + bytes.canceled + bytes.with_result, unread_bytes = bytes.unread,
  failed_bytes = bytes.failed - bytes.spared + bytes.for_retries,
  needed_bytes = bytes.spared + math.max(bytes.pinned - bytes.for_retries, 0),
  trimmed_completed = tonumber(trimmed[1] or 0), trimmed_failed = tonumber(trimmed[2] or 0),
}
