-- The waiting alerts between two ranks, largest expected loss first.

local first, last, alerts = argument(), argument(), {}
for _, id in ipairs(redis.call('ZRANGE', key.waiting, first, last, 'REV')) do
  local entry = string.match(redis.call('HGET', key.entries, id), '%S+')
  alerts[#alerts + 1] = redis.call('XRANGE', key.alerts, entry, entry)[1]
end
return alerts
