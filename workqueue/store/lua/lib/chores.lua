-- Work on dependencies can be large, so it is listed here and done in steps (dependencies.lua).
-- A parent is named by a reference, "id@created", because its id can be used again once it is no
-- longer kept.
--! use records

local function reference_to(task)
  return task.id .. '@' .. task.created
end

local function add_chore(name, reference, fate)
  later('RPUSH', key.settling, name .. ' ' .. reference .. ' ' .. (fate or ''))
end

-- Its dependents are to hear that it "completed", or of some worse fate.
local function announce(task, fate)
  if task.extra.pinned then add_chore('tell', reference_to(task), fate) end
end

-- For a task that will never run again. The list is renamed, since the id may be used again.
local function unpin_parents(task)
  if task.extra.parents and call('EXISTS', family.parents .. task.id) == 1 then
    call('RENAME', family.parents .. task.id, family.unpinning .. reference_to(task))
    add_chore('unpin', reference_to(task))
  end
end
