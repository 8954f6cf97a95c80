-- A type's rule: the `limits` that its tasks are under, and when they expire (Rule in store/limits.py).
--
-- A worker goes by its own code for the types that it registers. It also publishes those rules, for
-- the workers that lack the type and for the scripts that no worker calls.
local rules = {}

-- For the keys that exist only while a feature is in use.
function rules.is_in_use(ctx, key)
  ctx.in_use = ctx.in_use or {}
  if ctx.in_use[key] == nil then ctx.in_use[key] = ctx:exists(key) end
  return ctx.in_use[key]
end

function rules.exist(ctx)
  return ctx:exists(ctx.keys.rules, ctx.keys.limits, ctx.keys.pauses)
end

-- Lists must then be read afresh (see sorting.lua).
function rules.note_change(ctx)
  ctx:delete(ctx.keys.sorted)
end

local function ordered_limit(rule_json)
  for _, limit in ipairs(rule_json and cjson.decode(rule_json).limits or {}) do
    if limit.ordered then return limit end
  end
end

-- An order must hold across a deploy that renames its limit, so each name is noted under the other.
local function note_rename(ctx, before, after)
  before, after = ordered_limit(before), ordered_limit(after)
  if not (before and after and before.name ~= after.name and before.key == after.key) then return end
  ctx:write('HSET', ctx.keys.renamed, before.name, after.name)
  ctx:write('HSET', ctx.keys.renamed, after.name, before.name)
end

function rules.other_name(ctx, limit)
  return rules.is_in_use(ctx, ctx.keys.renamed) and ctx:call('HGET', ctx.keys.renamed, limit.name)
end

function rules.publish(ctx, profile)
  for i, known in ipairs(ctx:read_many('HMGET', ctx.keys.rules, profile.types)) do
    local task_type = profile.types[i]
    local own = profile.rules[task_type] or false
    if own ~= known then
      ctx:write(own and 'HSET' or 'HDEL', ctx.keys.rules, task_type, own)
      rules.note_change(ctx)
      note_rename(ctx, known, own)
    end
  end
end

function rules.published(ctx, task_type)
  ctx.published = ctx.published or {}
  if not ctx.published[task_type] then
    ctx.published[task_type] = cjson.decode(ctx:call('HGET', ctx.keys.rules, task_type) or '{}')
  end
  return ctx.published[task_type]
end

-- The code may depend on its order, so an operator cannot take that away.
local function overridden(declared, override)
  if not override then return declared end
  local limit = cjson.decode(override)
  limit.name = declared.name
  if declared.ordered then limit.ordered, limit.key = true, declared.key end
  if limit.key == declared.key then limit.default = declared.default end
  return limit
end

local function in_force(ctx, task_type, declared)
  local of_type, limits = ctx:call('HGET', ctx.keys.limits, task_type), {}
  for i, limit in ipairs(declared) do
    local is_the_types = #declared == 1 or limit.name == task_type
    limits[i] = overridden(limit, ctx:call('HGET', ctx.keys.limits, limit.name) or is_the_types and of_type)
    if is_the_types then of_type = nil end
  end
  if of_type then limits[#limits + 1] = overridden({name = task_type}, of_type) end
  -- A type with no limit can be paused all the same.
  if #limits == 0 and ctx:call('ZSCORE', ctx.keys.pauses, 'limit:' .. task_type) then limits[1] = {name = task_type} end
  return limits
end

local function rank(limit)
  return limit.ordered and 2 or limit.key and 1 or 0
end

-- Types that share a limit share its wait sets, and so start in order. But one that needs another
-- limit or another pool as well must not hold up the rest, so its sets' names end in what it needs.
local function suffix_for(task_type, limits, pool)
  if not limits[1] or limits[1].ordered or limits[1].name == task_type then return '' end
  local suffix = pool and '|@' .. pool or ''
  for i = 2, #limits do suffix = suffix .. '|' .. limits[i].name end
  return suffix
end

-- With the operators' limits in place of the code's. The first limit names a task's wait set.
function rules.of(ctx, task_type, declared)
  declared = declared or rules.published(ctx, task_type)
  local limits = in_force(ctx, task_type, declared.limits or {})
  for i = 2, #limits do
    if rank(limits[i]) > rank(limits[1]) then limits[1], limits[i] = limits[i], limits[1] end
  end
  local suffix = suffix_for(task_type, limits, declared.pool)
  return {limits = limits[1] and limits, suffix = suffix, expires = declared.expires}
end

return rules
