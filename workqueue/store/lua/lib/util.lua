-- Small helpers, and the size of a step. Redis serves nobody else while a script runs, so each does
-- a bounded step and is called again.
local util = {STEP_TASKS = 500, STEP_BYTES = 4 * 1024 * 1024, MAX_QUEUES = 1000}

-- Lua itself would round a number to 14 digits.
function util.digits(number)
  return string.format('%.0f', number)
end

function util.score(number)
  return number == math.huge and 'inf' or util.digits(number)
end

function util.set_of(list)
  local set = {}
  for _, member in ipairs(list) do set[member] = true end
  return set
end

function util.earlier(first, second)
  return first and second and math.min(first, second) or first or second
end

return util
