-- An enqueue that goes on to link tasks to their parents, and to show the first.
-- Also takes: maybe describe (links). Also returns: has_chores, and the view (see views.lua).
--! use enqueue views

local fields = enqueue()
if fields.refusal then return reply(fields) end
fields.has_chores = commit_and_settle()
ring_bells()
if not input.describe then return reply(fields) end

local view, blobs = describe({input.drafts[1].same_as or input.drafts[1].id}, input.describe)
fields.tasks = view.tasks
return reply(fields, blobs)
