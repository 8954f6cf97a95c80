-- Asking whether a command is allowed, without running it. A script that is refused a command
-- halfway is not rolled back, and an ACL can change between any two calls.
local permissions = {}

-- Every command that WorkQueue cannot do without, and how many arguments it takes at least.
local NEEDED = {
  BLPOP = 2, DEL = 1, EXISTS = 1, PEXPIRE = 2, RENAME = 2, UNLINK = 1,
  HDEL = 2, HEXISTS = 2, HGET = 2, HGETALL = 1, HINCRBY = 3, HKEYS = 1, HLEN = 1, HMGET = 2, HSCAN = 2,
  HSET = 3, HSTRLEN = 2, HVALS = 1,
  LINDEX = 2, LLEN = 1, LPOP = 1, LPUSH = 2, LRANGE = 3, LREM = 3, LSET = 3, LTRIM = 3, RPOP = 1, RPUSH = 2,
  SADD = 2, SCARD = 1, SISMEMBER = 2, SMEMBERS = 1, SREM = 2,
  ZADD = 3, ZCARD = 1, ZCOUNT = 3, ZINCRBY = 3, ZMSCORE = 2, ZRANGE = 3, ZRANGEBYLEX = 3, ZRANGEBYSCORE = 3,
  ZRANK = 2, ZREM = 2, ZREMRANGEBYSCORE = 3, ZREVRANGE = 3, ZREVRANK = 2, ZSCAN = 2, ZSCORE = 2,
}

-- A server that only imitates Redis may have no way to ask.
local is_allowed = redis.acl_check_cmd or function() return true end

local function refuse(what, names)
  table.sort(names)
  error({err = 'FORBIDDEN ' .. what .. table.concat(names, ', ')})
end

-- Raises unless all are allowed: those in the set `commands`, or else all that are needed.
function permissions.check_commands(ctx, commands)
  local key, forbidden = ctx.absent_key, {}
  local arguments = {key, key, key}
  for command in pairs(commands or NEEDED) do
    local exists, allowed = pcall(is_allowed, command, unpack(arguments, 1, NEEDED[command]))
    if not (exists and allowed) then forbidden[#forbidden + 1] = command end
  end
  if forbidden[1] then refuse('', forbidden) end
end

function permissions.check_keys(ctx)
  for name, key in pairs(ctx.keys) do
    if name ~= 'inbox' and type(key) == 'string' then
      local example = string.gsub(key, ':$', ':any')
      if not is_allowed('LPOP', example) then refuse('some of the keys ', {'{' .. ctx.keys.namespace .. '}:*'}) end
    end
  end
end

-- For the commands that run before any check. Redis's own refusal may not say which it was.
function permissions.call_by_name(command, ...)
  local reply = redis.pcall(command, ...)
  if reply.err then error({err = reply.err .. ' (' .. command .. ')'}) end
  return reply
end

return permissions
