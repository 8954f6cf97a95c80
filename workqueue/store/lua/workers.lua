-- The fleet. Returns: workers (id, profile, seen_at, stopping, running, running_on), and dead
-- (DeadWorker in model/views.py); and the profiles of the last workers on the queues that have none now.
local attempts = require('lib.attempts')
local departures = require('lib.departures')
local fleet = require('lib.fleet')
local prefetch = require('lib.prefetch')
local tasks = require('lib.tasks')

local MAX_SHOWN = 200

local ctx = ...
local workers, unrecovered = fleet.live_workers(ctx)
for _, worker in ipairs(workers) do
  local running = {}
  for _, task in ipairs(tasks.load_many(ctx, ctx:call('SMEMBERS', ctx.keys.held .. worker.id))) do
    if #running < MAX_SHOWN and task and prefetch.shown_state(ctx, task) == 'active' then
      table.insert(running, attempts.as_running(task))
    end
  end
  local running_on = ctx:call('HVALS', ctx.keys.running_on .. worker.id)
  for i, json in ipairs(running_on) do running_on[i] = cjson.decode(json) end
  worker.running, worker.running_on = running[1] and running, running_on[1] and running_on
  worker.stopping = ctx:call('SISMEMBER', ctx.keys.stopping, worker.id) == 1
end

local dead = {}
for _, worker in ipairs(unrecovered) do table.insert(dead, 1, departures.death_of(ctx, worker.id, worker.profile)) end
for _, death in ipairs(departures.deaths(ctx)) do
  death.is_recovered = true
  if ctx:call('HEXISTS', ctx.keys.profiles, death.id) == 0 then dead[#dead + 1] = death end
end
return {workers = workers, dead = dead}, departures.last_profiles(ctx, workers, unrecovered)
