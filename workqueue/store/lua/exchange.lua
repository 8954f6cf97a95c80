-- Reports on a worker's tasks and claims more. See lib/exchange.lua.
--! use exchange

check_in()
take_reports()
promote_due()
return answer(meet_demand())
