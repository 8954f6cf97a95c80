-- One more step of telling dependents how their parents ended. Returns: has_chores.
--! use dependencies

write_even_if_full()
local has_chores = commit_and_settle()
ring_bells()
return reply({has_chores = has_chores})
