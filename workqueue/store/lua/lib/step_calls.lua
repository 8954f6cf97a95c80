-- What running handlers ask for in step(), sleep() and receive(). A call may be sent twice.
local format = require('lib.format')
local signals = require('lib.signals')
local states = require('lib.states')
local steps = require('lib.steps')
local tasks = require('lib.tasks')
local waits = require('lib.waits')

local step_calls = {}

local STORED = {refusal = cjson.null}   -- some builds of cjson write an empty table as a list

local function answer(ctx, task, call)
  local step, refusal = steps.find_or_add(ctx, task, call)
  if not step then return {refusal = refusal} end
  local field = steps.value_field(step.number)
  if step.ended then return {step = step, value = steps.get(ctx, task, field)} end
  if call.wait and not step.due then step.due = states.due_after(ctx, call.wait) or ctx.now end
  local value = call.value or call.kind == 'receive' and signals.take(ctx, task, call.name, step.due) or nil
  if value then steps.put(ctx, task, field, value) end
  if value or waits.is_due(ctx, step) then step.ended = ctx.now end
  step.has_timed_out = call.kind == 'receive' and step.ended and not value or nil
  steps.save(ctx, task, step)
  return call.value and STORED or {step = step, value = value}
end

-- Returns a StepAnswer (protocol.py) for each call, as far as one reply has room for their values.
function step_calls.apply(ctx, worker, calls)
  local ids, answers = {}, {}
  for i = 1, #calls do ids[i] = calls[i].id end
  for i, task in ipairs(tasks.load_many(ctx, ids)) do
    if ctx:step_is_full() then break end
    local is_held = task and format.is_claimed(task, worker, calls[i].token)
    answers[i] = is_held and answer(ctx, task, calls[i]) or {refusal = 'lost'}
    ctx.bytes_handled = ctx.bytes_handled + #(answers[i].value or '')
  end
  states.commit(ctx)
  return answers
end

return step_calls
