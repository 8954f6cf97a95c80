-- Turns bare entries into tasks, each in its place in the list. One that another worker has
-- adopted meanwhile is no longer found, so it is skipped.
-- Takes: queue, drafts, and for each its entry and its body. Returns: maybe refusals.
--! use create

local VACATED = '{"vacated":true}'

write_even_if_full()
local drafts_by_entry = {}
for i = #input.drafts, 1, -1 do
  local draft, entry = input.drafts[i], ARGV[2 * i]
  draft.body, draft.index = ARGV[2 * i + 1], i - 1
  drafts_by_entry[entry] = drafts_by_entry[entry] or {}
  table.insert(drafts_by_entry[entry], draft)
end

local drafts = {}
walk_entries(input.queue, 0, STEP_TASKS, function(kind, _, entry, position)
  local draft = kind == BARE and drafts_by_entry[entry] and table.remove(drafts_by_entry[entry])
  if draft then
    draft.found_at, draft.position = position, draft.queue == input.queue and position or nil
    drafts[#drafts + 1] = draft
  end
end)

call('SADD', key.queues, input.queue)
local refusals = check_drafts(drafts)
for _, refusal in ipairs(refusals) do refusal.index = drafts[refusal.index + 1].index end
if #refusals > 0 then return reply({refusals = refusals}) end
create_tasks(drafts)

-- Tasks that are delayed, blocked, duplicates or for another queue leave the list.
local list, leaving = queue_key(input.queue), {}
for _, draft in ipairs(drafts) do
  if draft.same_as or not loaded[draft.id].adopted then leaving[#leaving + 1] = draft.found_at end
end
commit()
for _, position in ipairs(leaving) do call('LSET', list, position, VACATED) end
if #leaving > 0 then call('LREM', list, #leaving, VACATED) end
commit_and_settle()
ring_bells()
return reply({})
