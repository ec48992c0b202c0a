-- Acknowledges an alert and records its verdict, if one is given. Replies with what happened.

local id, group, reviewers, verdict, may_correct = argument(), argument(), argument(), argument(), argument()
local stored = redis.call('HGET', key.entries, id)
if not stored then return 'unknown' end
local entry, earlier, earlier_time = string.match(stored, '(%S+) ?(%S*) ?(%S*)')
local outcome = 'unchanged'

if verdict ~= '' and verdict ~= earlier and (earlier == '' or may_correct == '1') then
  local raised_at = redis.call('ZSCORE', key.alerted, id) or '0'
  local time = argument()
  if tonumber(time) < tonumber(raised_at) then time = raised_at end
  -- The later label wins, so a correction is later even if the pipeline's clock has stood still.
  if earlier ~= '' and tonumber(time) <= tonumber(earlier_time) then time = string.format('%.3f', earlier_time + 0.002) end
  redis.call('XADD', key.verdicts, '*', 'transaction_id', id, 'is_fraud', verdict == 'fraud' and 'true' or 'false',
    'event_time', time, 'source', 'review')
  redis.call('HSET', key.entries, id, entry .. ' ' .. verdict .. ' ' .. time)
  outcome = earlier == '' and 'recorded' or 'corrected'
end
redis.call('XACK', key.alerts, group, entry)
if verdict ~= '' or group == reviewers then
  redis.call('XACK', key.alerts, reviewers, entry)
  redis.call('ZREM', key.waiting, id)
end
return outcome
