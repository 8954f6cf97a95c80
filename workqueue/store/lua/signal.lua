-- Sends a task a signal. Takes: task (its id), name, id (the signal's), and its JSON.
-- Returns: answer: `sent`, `unknown`, `too_early`, the state of a task that has ended, or a word of signals.lua.
local format = require('lib.format')
local signals = require('lib.signals')
local states = require('lib.states')
local tasks = require('lib.tasks')
local waits = require('lib.waits')
local wakeups = require('lib.wakeups')

local ctx = ...
local task, signal = tasks.load(ctx, ctx.input.task), ctx.input
signal.value = ctx.args[2]
if not task then return {answer = 'unknown'} end
if ctx.is_old_format then return {answer = 'too_early'} end

ctx:write_unless_full()
local refusal = signals.check_receipt(ctx, task, signal) or format.ENDED[task.state] and task.state or
  signals.add(ctx, task, signal)
if refusal then return {answer = refusal} end
waits.wake_if_ready(ctx, task)
states.commit(ctx)
wakeups.send(ctx)
return {answer = 'sent'}
