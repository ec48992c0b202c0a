-- What the scripts that work the queue share.

-- include alert_index

local REVIEWERS = 'reviewers'

-- A script that begins by deleting may go on writing in a full Redis, and finishing alerts is what makes room.
local function allow_writes()
  redis.call('HDEL', key.entries, EARLIER)
end

local function is_after(entry, other)
  local time, sequence = string.match(entry, '(%d+)-(%d+)')
  local other_time, other_sequence = string.match(other, '(%d+)-(%d+)')
  if time ~= other_time then return tonumber(time) > tonumber(other_time) end
  return tonumber(sequence) > tonumber(other_sequence)
end

-- Each group's last delivered entry, by its name.
local function positions()
  local found = {}
  if redis.call('EXISTS', key.alerts) == 0 then return found end
  for _, info in ipairs(redis.call('XINFO', 'GROUPS', key.alerts)) do
    local group = named(info)
    found[group.name] = group['last-delivered-id']
  end
  return found
end

local function pending(group, entry)
  return redis.call('XPENDING', key.alerts, group, entry, entry, 1)[1]
end

-- The name of an entry's alert. Earlier releases dropped it from the index when its id came again, so this adds it.
local function indexed(entry, id)
  if entry_of(id) == entry then return id end
  local fields = not entry_of(EARLIER .. entry) and fields_at(entry)
  if fields then
    local delivered = positions()[REVIEWERS]
    local is_copy = #at_time(alerts_of(id), tonumber(fields.event_time)) > 0
    local is_open = delivered and pending(REVIEWERS, entry) or not is_copy and is_after(entry, delivered or '0-0')
    allow_writes()
    add_earlier(id, entry, is_open and not is_declined(fields) and fields.expected_loss)
  end
  return EARLIER .. entry
end

local function is_waiting(name)
  return redis.call('ZSCORE', key.waiting, name)
end

local function finish_review(alert)
  redis.call('XACK', key.alerts, REVIEWERS, alert.entry)
  redis.call('ZREM', key.waiting, alert.name)
end

local function set_verdict(alert, verdict, known_at)
  redis.call('HSET', key.entries, alert.name, alert.entry .. ' ' .. verdict .. ' ' .. known_at)
end
