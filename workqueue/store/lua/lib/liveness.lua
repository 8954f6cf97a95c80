-- Two signs tell that a worker is dead: silence, and the end of its subscription, which the kernel
-- closes when the process dies but not when it is merely stuck.
--! use base

local DEAD_AFTER = 3000   -- ms of silence from a worker whose subscription has closed

-- False too where the server will not say.
local function is_subscribed(worker)
  local answer = redis.pcall('PUBSUB', 'NUMSUB', family.inbox .. worker)
  return type(answer) == 'table' and (tonumber(answer[2]) or 0) > 0
end

-- For display. A dead worker stays registered until a live one has recovered its tasks.
local function live_workers()
  local live, members = {}, call('ZRANGE', key.workers, 0, -1, 'WITHSCORES')
  for i = 1, #members, 2 do
    local id, silence = members[i], NOW - members[i + 1]
    local profile = call('HGET', key.profiles, id)
    if profile and (silence < DEAD_AFTER or (is_subscribed(id) and silence < cjson.decode(profile).lease)) then
      live[#live + 1] = {id = id, profile = profile, seen = NOW - silence}
    end
  end
  return live
end
