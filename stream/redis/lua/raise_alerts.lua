-- Adds alerts to the queue. `alerts` holds the values of `fields` for one alert after another.

-- include alert_index

-- What `entries` holds for each alert's id, in one call for a page of them.
local function stored_entries(fields, alerts)
  local stored, ids, column = {}, {}, 0
  for index, field in ipairs(fields) do
    if field == 'transaction_id' then column = index end
  end
  for index = column, #alerts, #fields do
    ids[#ids + 1] = alerts[index]
    if #ids == 1000 or index + #fields > #alerts then
      for number, found in ipairs(redis.call('HMGET', key.entries, unpack(ids))) do
        if found then stored[ids[number]] = found end
      end
      ids = {}
    end
  end
  return stored
end

local function raise_alerts(fields, alerts)
  local raised, declined, resent, stored = 0, 0, 0, stored_entries(fields, alerts)
  for first = 0, #alerts - 1, #fields do
    local entry = {}
    for index, field in ipairs(fields) do entry[2 * index - 1], entry[2 * index] = field, alerts[first + index] end
    local alert = named(entry)
    local id = alert.transaction_id
    -- Offsets stop redelivery. This stops a transaction that was sent twice: by its alert, or else over the horizon.
    local has_alert = stored[id] and #at_time(alerts_of(id), tonumber(alert.event_time)) > 0
    if not has_alert and redis.call('ZADD', key.alerted, 'NX', alert.event_time, id) == 1 then
      if stored[id] then add_earlier(id, stored[id], redis.call('ZSCORE', key.waiting, id)) end
      redis.call('HSET', key.entries, id, redis.call('XADD', key.alerts, '*', unpack(entry)))
      if is_declined(alert) then
        redis.call('ZADD', key.declined, alert.event_time, id)
        if stored[id] then redis.call('ZREM', key.waiting, id) end
        declined = declined + 1
      else
        redis.call('ZADD', key.waiting, alert.expected_loss, id)
      end
      raised = raised + 1
    else
      resent = resent + 1
    end
  end
  if raised > 0 then redis.call('HINCRBY', key.counts, 'alerts', raised) end
  if declined > 0 then redis.call('HINCRBY', key.counts, 'declined', declined) end
  if resent > 0 then redis.call('HINCRBY', key.counts, 'resent_alerts', resent) end
end
