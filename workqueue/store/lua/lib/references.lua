-- A parent is named by a reference, "id@created", because its id can be used again once it is no
-- longer kept. Work on a task's dependencies can be large, so it is queued here, by reference, and
-- done in steps by dependencies.lua.
local tasks = require('lib.tasks')

local references = {}

function references.to(task)
  return task.id .. '@' .. task.created
end

function references.id_in(reference)
  return string.match(reference, '^[^@]+')
end

-- The task behind each reference (or plain id), or false where it is gone.
function references.load(ctx, names)
  local ids = {}
  for i, name in ipairs(names) do ids[i] = references.id_in(name) end
  local found = tasks.load_many(ctx, ids)
  for i, task in ipairs(found) do
    if task and names[i] ~= task.id and names[i] ~= references.to(task) then found[i] = false end
  end
  return found
end

function references.load_one(ctx, reference)
  local task = tasks.load(ctx, references.id_in(reference))
  return task and references.to(task) == reference and task
end

function references.add_work(ctx, kind, task, fate)
  ctx:write('RPUSH', ctx.keys.dependency_work, kind .. ' ' .. references.to(task) .. ' ' .. (fate or ''))
end

-- Its dependents are to hear that it "completed", or of some worse fate.
function references.propagate(ctx, task, fate)
  if task.extra.pinned then references.add_work(ctx, 'tell', task, fate) end
end

-- For a task that will never run again. The list is renamed, since the id may be used again.
function references.unpin_parents(ctx, task)
  if task.extra.parents and ctx:exists(ctx.keys.parents .. task.id) then
    ctx:call('RENAME', ctx.keys.parents .. task.id, ctx.keys.unpinning .. references.to(task))
    references.add_work(ctx, 'unpin', task, task.state)
  end
end

return references
