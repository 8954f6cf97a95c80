-- Creates tasks, all or none. Sending the same drafts again is harmless.
-- Takes: drafts (see create.lua) and each one's body.
-- Returns: refusal, or existing (index and id of each draft that stood for an existing task).
--! use create

local function enqueue()
  local drafts = input.drafts
  for i, draft in ipairs(drafts) do draft.body = ARGV[i + 1] end

  -- A full Redis refuses this first write. It also gives WAIT something to wait for on a resend.
  call('HSET', key.meta, 'format', FORMAT)

  local refusal = check_drafts(drafts)
  if refusal then return {refusal = refusal} end
  create_tasks(drafts)
  commit()

  local existing = {}
  for i, draft in ipairs(drafts) do
    if draft.same_as then existing[#existing + 1] = {index = i - 1, id = draft.same_as} end
  end
  return {existing = existing}
end
