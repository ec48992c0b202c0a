-- The reviewers' consumer group. Its alerts can be taken and settled out of order, which XREADGROUP knows nothing
-- of, so `waiting` says which are still to be done and alerts are handed over with XCLAIM.

local action, group = argument(), argument()
local PAGE = 200

local function last_delivered()
  for _, info in ipairs(redis.call('XINFO', 'GROUPS', key.alerts)) do
    if named(info)['name'] == group then return named(info)['last-delivered-id'] end
  end
end

local function is_after(entry, other)
  local time, sequence = string.match(entry, '(%d+)-(%d+)')
  local other_time, other_sequence = string.match(other, '(%d+)-(%d+)')
  if time ~= other_time then return tonumber(time) > tonumber(other_time) end
  return tonumber(sequence) > tonumber(other_sequence)
end

local function pending(entry)
  return redis.call('XPENDING', key.alerts, group, entry, entry, 1)[1]
end

local function claim(taken, worker, entry)
  taken[#taken + 1] = redis.call('XCLAIM', key.alerts, group, worker, 0, entry, 'FORCE')[1]
end

-- Moves the group on over alerts that are settled or held, and hands over up to `count` of the others.
-- The second result says that it stopped early, to keep the script short.
local function oldest(worker, count)
  local taken, reached, passed, stopped_early = {}, last_delivered(), 0, 0
  while count == 0 or #taken < count do
    if passed == PAGE then stopped_early = 1 break end
    local alert = redis.call('XRANGE', key.alerts, '(' .. reached, '+', 'COUNT', 1)[1]
    if not alert then break end
    if redis.call('ZSCORE', key.waiting, named(alert[2]).transaction_id) and not pending(alert[1]) then
      if count == 0 then break end
      claim(taken, worker, alert[1])
    else
      passed = passed + 1
    end
    reached = alert[1]
  end
  redis.call('XGROUP', 'SETID', key.alerts, group, reached)
  return {taken, stopped_early}
end

local function largest(worker, count, abandoned_after)
  local taken, delivered, rank, dropped = {}, last_delivered(), 0, 0
  while #taken < count and dropped < PAGE do
    local id = redis.call('ZRANGE', key.waiting, rank, rank, 'REV')[1]
    if not id then break end
    local entry = string.match(redis.call('HGET', key.entries, id), '%S+')
    local held = pending(entry)
    if not held and not is_after(entry, delivered) then
      -- Acknowledged with plain XACK.
      redis.call('ZREM', key.waiting, id)
      dropped = dropped + 1
    else
      if not held or held[3] >= abandoned_after then claim(taken, worker, entry) end
      rank = rank + 1
    end
  end
  return {taken, dropped == PAGE and 1 or 0}
end

local worker, count = argument(), tonumber(argument())
if action == 'largest' then return largest(worker, count, tonumber(argument())) end
return oldest(worker, count)
