-- Reports on a worker's tasks, and does a step of the chores. See lib/exchange.lua.
--! use exchange

check_in()
take_reports()
promote_due()
return answer({})
