-- Clients that wait for a task hear of it in their inboxes.
--! use base

local is_anyone_watching = nil

local function add_watcher(id, inbox)
  local inboxes = call('HGET', key.watchers, id)
  if not (inboxes and string.find(inboxes, inbox, 1, true)) then
    call('HSET', key.watchers, id, inboxes and inboxes .. ' ' .. inbox or inbox)
  end
end

-- `word` is `progress`, or how the tasks ended. `results` is id -> JSON.
local function tell_watchers(ids, word, results)
  if is_anyone_watching == nil then is_anyone_watching = call('EXISTS', key.watchers) == 1 end
  if not is_anyone_watching then return end
  for i, inboxes in ipairs(read_many('HMGET', key.watchers, ids)) do
    if inboxes then
      local news = ids[i] .. ' ' .. word .. ' ' .. (results and results[ids[i]] or 'null')
      for inbox in string.gmatch(inboxes, '%S+') do redis.pcall('PUBLISH', family.inbox .. inbox, news) end
      if word ~= 'progress' then call('HDEL', key.watchers, ids[i]) end
    end
  end
end
