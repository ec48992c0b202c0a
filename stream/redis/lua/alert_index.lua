-- Finds the alerts of a transaction id. There can be several, since an id may be used again beyond the horizon.
--
-- Each alert has a name, under which `entries` holds "ENTRY [VERDICT TIME]" and `waiting` its expected loss. The name
-- of the last one raised is the id. That of an earlier one is EARLIER .. entry, and the field LIST .. id has their
-- entries. Ids are UTF-8, so none begins with either byte.

local EARLIER, LIST = '\255', '\254'

local function fields_at(entry)
  local found = redis.call('XRANGE', key.alerts, entry, entry)[1]
  return found and named(found[2])
end

-- Such an alert waits for no group.
local function is_declined(fields)
  return fields.action == 'decline'
end

local function entry_of(name)
  return string.match(redis.call('HGET', key.entries, name) or '', '%S+')
end

local function earlier_entries(id)
  local entries = {}
  for entry in string.gmatch(redis.call('HGET', key.entries, LIST .. id) or '', '%S+') do
    entries[#entries + 1] = entry
  end
  return entries
end

local function alerts_of(id)
  local names, alerts = {}, {}
  for index, entry in ipairs(earlier_entries(id)) do names[index] = EARLIER .. entry end
  names[#names + 1] = id
  for _, name in ipairs(names) do
    local entry, verdict, known_at = string.match(redis.call('HGET', key.entries, name) or '', '(%S+) ?(%S*) ?(%S*)')
    local fields = entry and fields_at(entry)
    if fields then
      alerts[#alerts + 1] = {
        name = name, entry = entry, event_time = fields.event_time, time = tonumber(fields.event_time),
        verdict = verdict, known_at = known_at,
      }
    end
  end
  return alerts
end

-- The alerts of one transaction. Earlier releases raised a second one when it was sent again.
local function at_time(alerts, time)
  local same = {}
  for _, alert in ipairs(alerts) do
    if alert.time == time then same[#same + 1] = alert end
  end
  return same
end

local function with_verdict(alerts)
  for _, alert in ipairs(alerts) do
    if alert.verdict ~= '' then return alert end
  end
end

local function latest(alerts)
  local found
  for _, alert in ipairs(alerts) do
    if not found or alert.time >= found.time then found = alert end
  end
  return found
end

-- `loss` is given if the alert is waiting.
local function add_earlier(id, stored, loss)
  local entry, entries = string.match(stored, '%S+'), earlier_entries(id)
  entries[#entries + 1] = entry
  redis.call('HSET', key.entries, EARLIER .. entry, stored, LIST .. id, table.concat(entries, ' '))
  if loss then redis.call('ZADD', key.waiting, loss, EARLIER .. entry) end
end

local function forget(id, entry)
  local name = id
  if entry_of(id) ~= entry then
    local rest = {}
    for _, other in ipairs(earlier_entries(id)) do
      if other ~= entry then rest[#rest + 1] = other end
    end
    redis.call('HDEL', key.entries, LIST .. id)
    if #rest > 0 then redis.call('HSET', key.entries, LIST .. id, table.concat(rest, ' ')) end
    name = EARLIER .. entry
  end
  redis.call('HDEL', key.entries, name)
  redis.call('ZREM', key.waiting, name)
end
