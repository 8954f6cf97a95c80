-- Reads tasks whole. Takes: ids, links. Returns: see views.lua.
--! use views

return reply(describe(input.ids, input.links))
