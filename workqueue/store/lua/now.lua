-- Returns only what every script does: now.
--! use base

return reply({})
