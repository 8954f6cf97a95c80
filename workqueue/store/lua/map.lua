-- A step of a handler's map(): it opens the map, makes some children, and ends it once they have ended.
-- Takes: worker, call (StepCall in protocol.py), children (how many), prefix and allow_failure; and maybe
-- `from` and `to`, the indexes to make, with new_tasks, their bodies and the whole list's digest.
-- With only_check it makes none.
-- Returns: refusal; or the map as `step`, and has_turn if children must be checked before any is made.
local buckets = require('lib.buckets')
local children = require('lib.children')
local create = require('lib.create')
local format = require('lib.format')
local outcomes = require('lib.outcomes')
local references = require('lib.references')
local revival = require('lib.revival')
local rules = require('lib.rules')
local states = require('lib.states')
local steps = require('lib.steps')
local tasks = require('lib.tasks')
local util = require('lib.util')
local wakeups = require('lib.wakeups')

local ctx = ...
local input, new_tasks = ctx.input, ctx.input.new_tasks or {}
local parent = tasks.load(ctx, input.call.id)
if not (parent and format.is_claimed(parent, input.worker, input.call.token)) then return {refusal = 'lost'} end
for i, new in ipairs(new_tasks) do new.body = ctx.args[i + 1] end

-- The parent, and those above it, keep their turns until these children have ended.
local turns = {unpack(parent.extra.turns_above or {})}
turns[#turns + 1] = parent.extra.turn

local function first_behind_a_turn()
  local limit, is_held = (rules.of(ctx, new_tasks[1].type).limits or {})[1], util.set_of(turns)
  for i, new in ipairs(limit and limit.ordered and new_tasks or {}) do
    if is_held[buckets.name_of(ctx, nil, limit, new.body)] then return input.from + i - 1 end
  end
end

if input.only_check then
  local index = first_behind_a_turn()
  return {refusal = index and 'behind_parent', index = index}
end

-- A map's list is fixed by its first child. After a retry by hand, one that had not ended or that
-- failed its task goes over its children again.
local function open(map)
  local revivals = parent.extra.revivals or 0
  if not (map.digest or map.ended) then
    map.prefix, map.children, map.finished, map.failed = map.prefix or input.prefix, input.children, 0, 0
  elseif map.revivals == revivals or (map.ended and not map.runs_again) then
    return
  end
  map.made, map.revivals, map.ended, map.raises, map.runs_again = 0, revivals, nil, nil, nil
  children.set_open(ctx, parent, map, true)
end

-- Returns true if it must be made.
local function run_again(map, index, child)
  local outcome = map.finished > 0 and steps.get(ctx, parent, steps.value_field(map.number, index))
  if outcome and not outcomes.is_failure(outcome) then return false end
  if outcome then children.forget_outcome(ctx, parent, map, index) end
  if child and child.state == 'completed' then
    local result = ctx:call('HGET', ctx.keys.results, child.id) or 'null'
    ctx.bytes_handled = ctx.bytes_handled + #result
    children.keep_outcome(ctx, parent, map, index, result)
  elseif child and format.ENDED[child.state] then
    revival.revive(ctx, child)
  end
  return not child
end

local function make_children(map)
  local ids, missing, from = {}, {}, map.made
  map.digest = map.digest or input.digest
  for index = from, input.to - 1 do ids[#ids + 1] = children.id_for(map.prefix, index) end
  for i, child in ipairs(tasks.load_many(ctx, ids)) do
    if ctx:step_is_full() then break end
    local index = from + i - 1
    local new = new_tasks[index - input.from + 1]
    if run_again(map, index, child) then
      if not new or input.digest ~= map.digest then return 'other_items' end
      new.id, new.turns_above = ids[i], turns[1] and turns
      new.child_of, missing[#missing + 1] = references.to(parent) .. ' ' .. map.number .. ' ' .. index, new
    end
    map.made = index + 1
  end
  if create.check(ctx, missing)[1] then
    map.made = from
    return 'too_many_queues'
  end
  create.store(ctx, missing)
end

if new_tasks[1] then ctx:write_unless_full() else ctx:write_even_if_full() end
local map, refusal = steps.find_or_add(ctx, parent, input.call)
if not map then return {refusal = refusal} end
open(map)
if input.from and input.from <= map.made then refusal = make_children(map) end
if not map.ended and map.made == map.children and map.finished == map.children then
  map.ended, map.raises = ctx.now, map.failed > 0 and not input.allow_failure or nil
  children.set_open(ctx, parent, map, false)
end
children.save_map(ctx, parent, map)
states.commit(ctx)
wakeups.send(ctx)
return {refusal = refusal, step = map, has_turn = turns[1] ~= nil}
