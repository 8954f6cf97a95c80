-- Idle workers wait in BLPOP on the bells of their queues and on one of their own.
--! use lanes

local SOON = 1500   -- an idle worker learns of anything later by itself, in good time

local queues_to_ring = {}

local function has_lane_ready_soon(queue)
  local first = earlier(score_at(lanes_key('type', queue), 0), score_at(lanes_key('limit', queue), 0))
  return first and first <= NOW_MICROS + SOON * 1000
end

-- Only the workers know which of them can take from a lane, so all are told.
local function ring_bells(caller)
  for queue in pairs(queues_to_ring) do ring(queue) end
  for queue in pairs(lane_news) do
    if has_lane_ready_soon(queue) then
      for _, worker in ipairs(call('ZRANGE', key.workers, 0, -1)) do
        if worker ~= caller then ring('@' .. worker) end
      end
      return
    end
  end
end
