-- A worker's round trip: it reports on tasks, promotes due ones, ends expired ones and claims more.
-- Takes: worker, and maybe steps, reports, completions, retention, fetch, stopping and wake (to end its own wait).
-- Returns: a FetchReply (protocol.py), and the claimed entries.
local acks = require('lib.acks')
local deadlines = require('lib.deadlines')
local dependencies = require('lib.dependencies')
local endings = require('lib.endings')
local entries = require('lib.entries')
local fetching = require('lib.fetch')
local states = require('lib.states')
local step_calls = require('lib.step_calls')
local tasks = require('lib.tasks')
local trimming = require('lib.trimming')
local util = require('lib.util')
local wakeups = require('lib.wakeups')

local ctx = ...
local input, keys, me = ctx.input, ctx.keys, ctx.input.worker

-- Returns the next due time, which is in the past if this step could not reach them all.
local function for_each_due(index, visit)
  local due = ctx:score_at(index, 0)
  if not due or due > ctx.now then return due end
  local ids = ctx:call('ZRANGEBYSCORE', index, '-inf', ctx.now, 'LIMIT', 0, util.STEP_TASKS)
  for _, task in ipairs(tasks.load_indexed(ctx, index, ids)) do
    visit(ctx, task)
    if ctx:step_is_full() then break end
  end
  states.commit(ctx)
  return ctx:score_at(index, 0)
end

local has_expired_some = false

local function expire(_, task)
  if task.extra.awaits then return states.push_back(ctx, task) end
  ctx:write('ZREM', keys.deadlines, task.id)
  if task.lease or not deadlines.has_passed(ctx, task) then return end
  has_expired_some = true
  endings.expire(ctx, task)
end

ctx:write_even_if_full()
local registered = ctx:call('ZADD', keys.workers, 'XX', 'CH', ctx.now_text, me) == 1 or
  ctx:call('HEXISTS', keys.profiles, me) == 1
if registered and input.stopping then ctx:write('SADD', keys.stopping, me) end

local has_more, answers = false, input.steps and step_calls.apply(ctx, me, input.steps)
if input.reports then acks.apply_reports(ctx, me, input.reports) end
if input.completions then acks.apply_completions(ctx, me, input.completions) end
if input.retention then
  has_more = trimming.resolve_and_trim(ctx, input.retention)
elseif input.reports or input.completions then
  has_more = dependencies.commit_and_resolve(ctx)
end
local next_due = for_each_due(keys.retry, states.push_back)
next_due = util.earlier(next_due, for_each_due(keys.scheduled, states.push_back))
next_due = util.earlier(next_due, for_each_due(keys.deadlines, expire))
if has_expired_some then has_more = dependencies.commit_and_resolve(ctx) or has_more end
entries.drop_stale_heads(ctx)

local reply, claimed = {}, nil
if input.fetch and registered and ctx:call('SISMEMBER', keys.stopping, me) == 0 then
  reply, claimed = fetching.run(ctx, me, input.fetch)
end

if claimed and input.fetch.passed_over > 0 then
  has_more = has_more or ctx:exists(keys.dependency_work)   -- for the dependents of what has expired
end
if reply.has_sorted_some then next_due = util.earlier(next_due, ctx:score_at(keys.deadlines, 0)) end

if registered and input.wake then wakeups.notify(ctx, '@' .. me) end
wakeups.send(ctx, input.fetch and me)
reply.registered, reply.has_more, reply.due = registered, has_more, util.earlier(next_due, reply.due)
reply.answers = answers
return reply, claimed
