-- Makes a snapshot of the history the current one, and drops what it replaces. Replies 1, or 0 to refuse.

local before, snapshot, entry, kept_from, fields = argument(), argument(), argument(), argument(), arguments()

local stored = redis.call('HGET', key.history_state, 'snapshot')
local fits = string.match(stored or '"name":""', '"name":"(%x*)"') == before
  and (entry == '0-0' or #redis.call('XRANGE', key.history, entry, entry) == 1)
local kept = {snapshot = true, unkeyed = true}
for _, field in ipairs(fields) do
  kept[field] = true
  fits = fits and redis.call('HEXISTS', key.history_state, field) == 1
end
if not fits then
  for _, field in ipairs(fields) do redis.call('HDEL', key.history_state, field) end
  return 0
end

-- Deleting first lets the script write in a full Redis. This also drops what a writer that died has left.
redis.call('HDEL', key.history_state, 'snapshot')
for _, field in ipairs(redis.call('HKEYS', key.history_state)) do
  if not kept[field] then redis.call('HDEL', key.history_state, field) end
end
redis.call('HSET', key.history_state, 'snapshot', snapshot)
redis.call('XTRIM', key.history, 'MINID', kept_from)
return 1
