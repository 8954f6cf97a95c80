-- Creates tasks, all or none. Sending the same drafts again is harmless.
-- Takes: drafts (see create.lua), maybe describe (links), and each draft's body.
-- Returns: refusal, or existing (index and id of each draft that stood for an existing task)
-- and, if asked for, a view of the first task.
--! use create views

local drafts, has_links = input.drafts, false
for i, draft in ipairs(drafts) do
  draft.body, has_links = ARGV[i + 1], has_links or draft.depends_on
end

-- A full Redis refuses this first write. It also gives WAIT something to wait for on a resend.
call('HSET', key.meta, 'format', FORMAT)

local refusal = check_drafts(drafts)
if refusal then return reply({refusal = refusal}) end

create_tasks(drafts)
if has_links then commit_and_settle() else commit() end
ring_bells()

local existing = {}
for i, draft in ipairs(drafts) do
  if draft.same_as then existing[#existing + 1] = {index = i - 1, id = draft.same_as} end
end
local fields, blobs = {}, nil
if input.describe then fields, blobs = describe({drafts[1].same_as or drafts[1].id}, input.describe) end
fields.existing = existing
return reply(fields, blobs)
