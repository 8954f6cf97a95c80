-- Finds tasks in one section: a state, or for `pending` a state and a queue's level.
-- Takes: section, limit, most (to look at), and maybe group, the fields of filters.lua, after (the
-- cursor that the last step returned), newest_first, ended_by, with_text and with_claimed.
-- Returns: a Scan (scanning.py), whose cursor is left out at the section's end; and `bare`, the
-- position of another client's entry, if it stopped at one. With text it also gives each task's
-- body, reason and last attempt, and its mark: `scanned` and `cursor` as they then were.
local entries = require('lib.entries')
local filters = require('lib.filters')
local format = require('lib.format')
local prefetch = require('lib.prefetch')
local tasks = require('lib.tasks')
local util = require('lib.util')

local ctx = ...
local input, keys = ctx.input, ctx.keys
local reply = {ids = {}, bytes = 0, scanned = 0, cursor = input.after, claimed = {}, linked = {}, marks = {}}
local matches, texts = filters.matcher(ctx, input), {}

local function add(task)
  reply.ids[#reply.ids + 1], reply.bytes = task.id, reply.bytes + task.size
  if task.extra.pinned or task.extra.maps then table.insert(reply.linked, task.id) end
  if task.state == 'active' then reply.claimed[task.id] = prefetch.shown_state(ctx, task) end
  if not input.with_text then return end
  table.insert(reply.marks, {reply.scanned, reply.cursor or ''})
  for _, text in ipairs(filters.texts_of(ctx, task)) do texts[#texts + 1] = text end
end

local function claimed_ids()
  local ids = {}
  for _, worker in ipairs(ctx:call('ZRANGE', keys.workers, 0, -1)) do
    for _, id in ipairs(ctx:call('SMEMBERS', keys.held .. worker)) do ids[#ids + 1] = id end
  end
  return ids
end

-- Returns true when the step must end.
local function consider(task, cursor)
  reply.scanned, reply.cursor = reply.scanned + 1, cursor
  if task and matches(task) then add(task) end
  return #reply.ids >= input.limit or reply.scanned >= input.most or reply.bytes >= util.STEP_BYTES or
    ctx:step_is_full()
end

-- Each scan_ function returns true if the section goes on.

-- Fetches move tasks from the list to wait sets, so the two are merged by ready_at, and the cursor
-- has both a position in the list and the latest ready_at seen.
local function scan_pending()
  local held_back = keys.held_back .. input.queue
  local position, latest = string.match(input.after or '', '^(%-?%d+) (%d+)$')
  local taken, reached = entries.taken(ctx, input.queue), entries.index_of(ctx, input.queue, position)
  local page, at, is_last_page, must_end = {}, 1, false, false
  latest = tonumber(latest or 0)

  local function visit(task)
    must_end = consider(task, util.digits(taken + reached) .. ' ' .. util.digits(latest))
  end

  local function catch_up(until_ready_at)
    while not must_end and (page[at] or not is_last_page) do
      if not page[at] then
        local ids = ctx:call('ZRANGEBYSCORE', held_back, '(' .. util.digits(latest), 'inf', 'LIMIT', 0, 100)
        page, at, is_last_page = tasks.load_indexed(ctx, held_back, ids), 1, #ids < 100
      elseif tonumber(page[at].ready_at) > until_ready_at then
        return
      else
        latest, at = tonumber(page[at].ready_at), at + 1
        visit(page[at - 1])
      end
    end
  end

  entries.walk(ctx, input.queue, reached, input.most, function(kind, id, entry, _, mark)
    if kind == entries.BARE then
      reply.bare, reply.cursor = taken + reached, util.digits(taken + reached) .. ' ' .. util.digits(latest)
      return true
    end
    local ready_at = type(kind) == 'string' and format.ready_at_in(entry)
    if ready_at then catch_up(ready_at) end
    if must_end then return true end
    latest, reached = math.max(latest, ready_at or 0), reached + 1
    -- The entry of a task that can move in a batch has all that a filter needs.
    visit(ready_at and (not input.type or kind == input.type) and (mark == format.ALONE and tasks.load(ctx, id) or
      {id = id, queue = input.queue, type = kind, body = entry, size = #entry, extra = tasks.NO_EXTRA}))
    return must_end
  end)
  if reached < ctx:call('LLEN', keys.list(input.queue)) then return true end
  catch_up(math.huge)
  return page[at] ~= nil or not is_last_page
end

local function scan_active()
  local ids = {}
  for _, id in ipairs(claimed_ids()) do
    if not input.after or id > input.after then ids[#ids + 1] = id end
  end
  table.sort(ids)
  for i, id in ipairs(ids) do
    if consider(tasks.load(ctx, id), id) then return i < #ids end
  end
end

-- The last task seen may have left the index, so a marker is ranked where it stood.
local function rank_after_cursor(index)
  local score, id = string.match(input.after or '', '^(%d+) (%S+)$')
  if not score then return 0 end
  local marker, still_there = id .. ' ', tonumber(ctx:call('ZSCORE', index, id)) == tonumber(score)
  ctx:write_even_if_full()
  ctx:write('ZADD', index, score, marker)
  local rank = ctx:call(input.newest_first and 'ZREVRANK' or 'ZRANK', index, marker)
  ctx:call('ZREM', index, marker)
  return rank + (input.newest_first and still_there and 1 or 0)
end

-- As Redis orders them. Lua's own `<` follows the server's locale.
local function sorts_before(a, b)
  if a.score ~= b.score then return a.score < b.score end
  for at = 1, math.min(#a.id, #b.id) do
    if a.id:byte(at) ~= b.id:byte(at) then return a.id:byte(at) < b.id:byte(at) end
  end
  return #a.id < #b.id
end

-- Gives a function that returns the index's next member, with its task, on each call.
local function reader_of(index)
  local rank, size = rank_after_cursor(index), ctx:call('ZCOUNT', index, '-inf', input.ended_by or 'inf')
  local page, loaded, at = {}, {}, 0
  return function()
    if rank >= size then return nil end
    if at == #loaded then
      local last, ids = math.min(rank + math.max(input.limit, 100), size) - 1, {}
      page = ctx:call(input.newest_first and 'ZREVRANGE' or 'ZRANGE', index, rank, last, 'WITHSCORES')
      for i = 1, #page, 2 do ids[#ids + 1] = page[i] end
      loaded, at = tasks.load_many(ctx, ids), 0
    end
    rank, at = rank + 1, at + 1
    return {id = page[2 * at - 1], score = tonumber(page[2 * at]), task = loaded[at]}
  end
end

-- Completed tasks are in several indexes, which are merged.
local function scan_index()
  local readers, heads, must_end = {}, {}, false
  for i, name in ipairs(input.section == 'completed' and format.COMPLETED_INDEXES or {input.section}) do
    readers[i] = reader_of(input.group and keys.group .. input.group or keys[name])
    heads[i] = readers[i]()
  end
  while next(heads) and not must_end do
    local first = nil
    for i, head in pairs(heads) do
      if not first or sorts_before(head, heads[first]) ~= (input.newest_first or false) then first = i end
    end
    must_end = consider(heads[first].task, util.digits(heads[first].score) .. ' ' .. heads[first].id)
    heads[first] = readers[first]()
  end
  return next(heads) ~= nil
end

local scan = ({pending = scan_pending, active = scan_active})[input.section] or scan_index
if not scan() then reply.cursor = nil end
-- In the same step, since workers take from the list between two and may give the tasks back.
if input.with_claimed and input.section == 'pending' then
  for _, task in ipairs(tasks.load_many(ctx, claimed_ids())) do
    if task and task.queue == input.queue and matches(task) then add(task) end
  end
end
return reply, texts
