-- Reads tasks whole. Takes: ids, links. Returns: see views.lua.
local views = require('lib.views')

local ctx = ...
return views.describe(ctx, ctx.input.ids, ctx.input.links)
