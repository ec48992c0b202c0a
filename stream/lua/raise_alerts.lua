-- Adds alerts to the queue. `alerts` holds the values of `fields` for one alert after another.

local function raise_alerts(fields, alerts)
  local raised, resent = 0, 0
  for first = 0, #alerts - 1, #fields do
    local entry = {}
    for place, field in ipairs(fields) do entry[2 * place - 1], entry[2 * place] = field, alerts[first + place] end
    local alert = named(entry)
    -- Offsets stop redelivery. This stops a transaction that was sent twice.
    if redis.call('ZADD', key.alerted, 'NX', alert.event_time, alert.transaction_id) == 1 then
      redis.call('HSET', key.entries, alert.transaction_id, redis.call('XADD', key.alerts, '*', unpack(entry)))
      redis.call('ZADD', key.waiting, alert.expected_loss, alert.transaction_id)
      raised = raised + 1
    else
      resent = resent + 1
    end
  end
  if raised > 0 then redis.call('HINCRBY', key.counts, 'alerts', raised) end
  if resent > 0 then redis.call('HINCRBY', key.counts, 'resent_alerts', resent) end
end
