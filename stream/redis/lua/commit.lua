-- Writes all that one batch produced, together with the offsets past it, or nothing. Replies 0 to refuse, and
-- otherwise the new entries of the history and of the outbox, each '' if there is none.

-- include raise_alerts

local revision, topic_id, topic, mapping = argument(), argument(), argument(), argument()
local moves, retried_batches, retried_listed = arguments(), arguments(), arguments()
local block, counts, dead_batches, dead = argument(), arguments(), arguments(), arguments()
local events, keyless, decisions = argument(), arguments(), argument()
local dead_kept, fields, alerts = argument(), arguments(), arguments()

if redis.call('LLEN', key.deployments) ~= tonumber(revision) then return 0 end
if redis.call('HGET', key.progress, 'topic_id') ~= topic_id then return 0 end
local publishes = redis.call('HGET', key.inputs, 'decisions') == 'on'
if (block ~= '' or #dead > 0) and publishes ~= (decisions ~= '') then return 0 end
local remapped = {}
for index = 1, #moves, 4 do
  local stored = redis.call('HMGET', key.progress, 'offset:' .. moves[index], 'mapping:' .. moves[index])
  if stored[1] ~= moves[index + 1] then return 0 end
  if stored[2] ~= mapping and stored[1] ~= moves[index + 2] then remapped[moves[index]] = stored[1] end
end
for _, entry in ipairs(retried_batches) do
  if #redis.call('XRANGE', key.dead_offsets, entry, entry) == 0 then return 0 end
end
-- Dead letters that are scored late count as partition -1.
local is_retry = #retried_batches > 0
if is_retry and block ~= '' and redis.call('HGET', key.progress, 'mapping:-1') ~= mapping then remapped['-1'] = '0' end
expect_types({ledger = 'stream', counts = 'hash'})
if events ~= '' then expect_types({history = 'stream'}) end
if decisions ~= '' then expect_types({outbox = 'stream'}) end
if next(remapped) then expect_types({mapping_history = 'list'}) end
if #dead_batches > 0 then expect_types({dead = 'stream', dead_offsets = 'stream'}) end
if #alerts > 0 then
  expect_types({alerts = 'stream', alerted = 'zset', declined = 'zset', entries = 'hash', waiting = 'zset'})
end

-- A full Redis refuses a script's first write or none, so this must be one that it would refuse.
if block ~= '' then redis.call('XADD', key.ledger, '*', is_retry and 'retried' or 'b', block) end
for index = 1, #moves, 4 do
  if moves[index + 1] ~= moves[index + 2] then
    redis.call('HSET', key.progress, 'offset:' .. moves[index], moves[index + 2], 'time:' .. moves[index], moves[index + 3])
  end
end
for partition, offset in pairs(remapped) do
  redis.call('HSET', key.progress, 'mapping:' .. partition, mapping)
  redis.call('RPUSH', key.mapping_history, partition .. ' ' .. offset .. ' ' .. mapping)
end
for index = 1, #counts, 2 do redis.call('HINCRBY', key.counts, counts[index], counts[index + 1]) end
for index = 1, #dead_batches, 2 do
  redis.call('XADD', key.dead_offsets, '*', 'partition', dead_batches[index], 'offsets', dead_batches[index + 1])
end
for index = 1, #dead, 3 do
  redis.call('XADD', key.dead, 'MAXLEN', dead_kept, '*',
    'topic', topic, 'partition', dead[index], 'offset', dead[index + 1], 'cause', dead[index + 2])
end
for _, entry in ipairs(retried_batches) do redis.call('XDEL', key.dead_offsets, entry) end
for _, entry in ipairs(retried_listed) do redis.call('XDEL', key.dead, entry) end

for index = 1, #keyless, 3 do
  if keyless[index + 1] == 'ends' then redis.call('HDEL', key.counts, keyless[index]) end
  if keyless[index + 2] ~= '0' then redis.call('HINCRBY', key.counts, keyless[index], keyless[index + 2]) end
end

raise_alerts(fields, alerts)
return {
  events ~= '' and redis.call('XADD', key.history, '*', 'events', events) or '',
  decisions ~= '' and redis.call('XADD', key.outbox, '*', 'decisions', decisions) or '',
}
