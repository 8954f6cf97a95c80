-- Turns bare entries into tasks, each in its place in the list. One that another worker has
-- adopted meanwhile is no longer found, so it is skipped.
-- Takes: queue, drafts, and for each its entry and its body. Returns: refusal or has_chores.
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

local refusal = check_drafts(drafts)
if refusal then
  refusal.index = drafts[refusal.index + 1].index
  return reply({refusal = refusal})
end
create_tasks(drafts)

-- Tasks that are delayed, blocked, duplicates or for another queue leave the list.
local list, vacated = queue_key(input.queue), 0
for _, draft in ipairs(drafts) do
  if draft.same_as or not loaded[draft.id].adopted then
    call('LSET', list, draft.found_at, VACATED)
    vacated = vacated + 1
  end
end
if vacated > 0 then call('LREM', list, vacated, VACATED) end
local has_chores = commit_and_settle()
ring_bells()
return reply({has_chores = has_chores})
