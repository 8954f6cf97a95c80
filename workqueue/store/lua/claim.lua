-- Claims tasks for a worker that has nothing to report. See lib/exchange.lua.
--! use exchange

check_in()
promote_due()
return answer(meet_demand())
