-- Finishes the old alerts of one page of the stream, for one group or for all. Replies with the page's last entry, the
-- number of old alerts in it, the first that is too young with the number before it, and how many each group closed.

-- include alert_groups

local after, page, through, only = argument(), tonumber(argument()), tonumber(argument()), argument()
local alerts = redis.call('XRANGE', key.alerts, '(' .. after, '+', 'COUNT', page)
if #alerts == 0 then return false end
local groups, old, ids, is_old, declined, young = positions(), {}, {}, {}, {}, {}
for index, alert in ipairs(alerts) do
  local fields = named(alert[2])
  declined[index] = is_declined(fields)
  is_old[index] = tonumber(fields.event_time) <= through
  if is_old[index] then
    old[#old + 1], ids[#ids + 1] = alert[1], fields.transaction_id
  elseif #young == 0 and not declined[index] then
    young = {fields.transaction_id, #old}
  end
end

-- A group's position cannot pass an alert that is too young. Only the reviewers have `waiting` to go further.
local function close_for(group, delivered)
  local passed, unread = 0, 0
  if not is_after(after, delivered) then
    for index, alert in ipairs(alerts) do
      if is_after(alert[1], delivered) then
        if not (is_old[index] or declined[index]) then break end
        passed, unread = passed + 1, unread + (declined[index] and 0 or 1)
      end
    end
  end
  if passed > 0 then
    -- XGROUP SETID would make Redis forget the group's lag.
    redis.call('XREADGROUP', 'GROUP', group, EARLIER, 'COUNT', passed, 'NOACK', 'STREAMS', key.alerts, '>')
    redis.call('XGROUP', 'DELCONSUMER', key.alerts, group, EARLIER)
  end
  return unread + (#old > 0 and redis.call('XACK', key.alerts, group, unpack(old)) or 0)
end

local closed = {}
for group, delivered in pairs(groups) do
  if only == '' or only == group then
    local count = close_for(group, delivered)
    if group ~= REVIEWERS then closed[#closed + 1] = {group, count} end
  end
end
if #old > 0 and (only == '' or only == REVIEWERS) then
  local names = {}
  for index, entry in ipairs(old) do names[index] = indexed(entry, ids[index]) end
  closed[#closed + 1] = {REVIEWERS, redis.call('ZREM', key.waiting, unpack(names))}
end
return {alerts[#alerts][1], #old, young, closed}
