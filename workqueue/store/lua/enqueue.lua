-- Creates tasks, all or none. Sending the same ones again is harmless.
-- Takes: new_tasks (see create.lua), each one's body, has_parents, and maybe describe (links).
-- Returns: refusal; or has_more dependency work, existing (index and id of each that stood for an
-- existing task) and, if asked for, a view of the first task.
local create = require('lib.create')
local dependencies = require('lib.dependencies')
local entries = require('lib.entries')
local states = require('lib.states')
local views = require('lib.views')
local wakeups = require('lib.wakeups')

local FEW_TASKS = 100   -- more of them are a step in themselves, and are linked in the next

local ctx = ...
local new_tasks, has_more = ctx.input.new_tasks, ctx.input.has_parents
for i, new in ipairs(new_tasks) do new.body = ctx.args[i + 1] end

ctx:write_unless_full()
local refusal = create.check(ctx, new_tasks)[1]
if refusal then return {refusal = refusal} end
create.store(ctx, new_tasks)
if has_more and #new_tasks <= FEW_TASKS then has_more = dependencies.commit_and_resolve(ctx) else states.commit(ctx) end
entries.drop_stale_heads(ctx)   -- a debounce may have put off a pending task
wakeups.send(ctx)

local reply, blobs = {}, nil
if ctx.input.describe then
  reply, blobs = views.describe(ctx, {new_tasks[1].same_as or new_tasks[1].id}, ctx.input.describe)
end
reply.has_more, reply.existing = has_more, {}
for i, new in ipairs(new_tasks) do
  if new.same_as then table.insert(reply.existing, {i - 1, new.same_as}) end
end
return reply, blobs
