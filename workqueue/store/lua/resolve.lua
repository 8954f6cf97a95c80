-- One more step of dependency work. Returns: has_more.
local dependencies = require('lib.dependencies')
local wakeups = require('lib.wakeups')

local ctx = ...
ctx:write_even_if_full()
local has_more = dependencies.commit_and_resolve(ctx)
wakeups.send(ctx)
return {has_more = has_more}
