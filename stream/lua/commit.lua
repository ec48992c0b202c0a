-- Writes all that one batch produced, together with the offsets past it, or nothing. Replies 1, or 0 to refuse.

-- include raise_alerts

local revision, topic_id, topic = argument(), argument(), argument()
local moves, retried, block, counts, dead = arguments(), arguments(), argument(), arguments(), arguments()
local dead_kept, fields, alerts = argument(), arguments(), arguments()

if redis.call('LLEN', key.deployments) ~= tonumber(revision) then return 0 end
if redis.call('HGET', key.progress, 'topic_id') ~= topic_id then return 0 end
for place = 1, #moves, 4 do
  if redis.call('HGET', key.progress, 'offset:' .. moves[place]) ~= moves[place + 1] then return 0 end
end
for _, entry in ipairs(retried) do
  if #redis.call('XRANGE', key.dead, entry, entry) == 0 then return 0 end
end
expect_types({ledger = 'stream', counts = 'hash'})
if #dead > 0 then expect_types({dead = 'stream'}) end
if #alerts > 0 then expect_types({alerts = 'stream', alerted = 'zset', entries = 'hash', waiting = 'zset'}) end

-- A full Redis refuses a script's first write or none, so this must be one that it would refuse.
if block ~= '' then redis.call('XADD', key.ledger, '*', 'b', block) end
for place = 1, #moves, 4 do
  if moves[place + 1] ~= moves[place + 2] then
    redis.call('HSET', key.progress, 'offset:' .. moves[place], moves[place + 2], 'time:' .. moves[place], moves[place + 3])
  end
end
for place = 1, #counts, 2 do redis.call('HINCRBY', key.counts, counts[place], counts[place + 1]) end
for place = 1, #dead, 3 do
  redis.call('XADD', key.dead, 'MAXLEN', dead_kept, '*',
    'topic', topic, 'partition', dead[place], 'offset', dead[place + 1], 'cause', dead[place + 2])
end
for _, entry in ipairs(retried) do redis.call('XDEL', key.dead, entry) end

raise_alerts(fields, alerts)
return 1
