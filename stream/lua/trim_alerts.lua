-- Deletes a page of the oldest alerts beyond the newest `kept`, if every group has acknowledged them.

local kept, page = tonumber(argument()), tonumber(argument())
local spare = math.min(redis.call('XLEN', key.alerts) - kept, page)
if spare <= 0 then return 0 end

local groups = redis.call('XINFO', 'GROUPS', key.alerts)
if #groups == 0 then return 0 end
local done
for _, info in ipairs(groups) do
  local group = named(info)
  local held = redis.call('XPENDING', key.alerts, group.name, '-', '+', 1)[1]
  done = redis.call('XRANGE', key.alerts, '-', group['last-delivered-id'], 'COUNT', spare)
  if held then spare = math.min(#done, #redis.call('XRANGE', key.alerts, '-', '(' .. held[1], 'COUNT', spare))
  else spare = #done end
  if spare == 0 then return 0 end
end

for place = 1, spare do
  local id = named(done[place][2]).transaction_id
  -- An id that came again after the horizon has a newer entry.
  if string.match(redis.call('HGET', key.entries, id) or '', '%S*') == done[place][1] then
    redis.call('HDEL', key.entries, id)
    redis.call('ZREM', key.waiting, id)
  end
end
return redis.call('XTRIM', key.alerts, 'MAXLEN', redis.call('XLEN', key.alerts) - spare)
