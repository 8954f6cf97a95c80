-- Creates tasks, all or none. Sending the same drafts again is harmless.
-- Takes: drafts (see create.lua), each one's body, has_links, and maybe describe (links).
-- Returns: refusal; or has_chores, existing (index and id of each draft that stood for an existing
-- task) and, if asked for, a view of the first task.
--! use create views

local FEW_TASKS = 100   -- more of them are a step in themselves, and are linked in the next

local drafts = input.drafts
for i, draft in ipairs(drafts) do draft.body = ARGV[i + 1] end

write_unless_full()
local refusal = check_drafts(drafts)[1]
if refusal then return reply({refusal = refusal}) end
create_tasks(drafts)
local has_chores = false
if input.has_links and #drafts <= FEW_TASKS then
  has_chores = commit_and_settle()
else
  has_chores = input.has_links
  commit()
end
ring_bells()

local fields, blobs = {}, nil
if input.describe then fields, blobs = describe({drafts[1].same_as or drafts[1].id}, input.describe) end
fields.has_chores, fields.existing = has_chores, {}
for i, draft in ipairs(drafts) do
  if draft.same_as then table.insert(fields.existing, {index = i - 1, id = draft.same_as}) end
end
return reply(fields, blobs)
