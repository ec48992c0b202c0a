-- Deletes a page of the oldest alerts beyond the newest `kept`, if every group has finished them. Replies how many.

-- include alert_groups

local kept, page = tonumber(argument()), tonumber(argument())
local spare = math.min(redis.call('XLEN', key.alerts) - kept, page)
if spare <= 0 then return 0 end

local groups, through, first_held = positions(), nil, nil
for group, delivered in pairs(groups) do
  local held = redis.call('XPENDING', key.alerts, group, '-', '+', 1)[1]
  if not through or is_after(through, delivered) then through = delivered end
  if held and (not first_held or is_after(first_held, held[1])) then first_held = held[1] end
end

local done = 0
for _, alert in ipairs(redis.call('XRANGE', key.alerts, '-', first_held and '(' .. first_held or '+', 'COUNT', spare)) do
  local fields = named(alert[2])
  local id = fields.transaction_id
  if through and is_after(alert[1], through) and not is_declined(fields) then break end
  -- The dashboard and `close` settle alerts with no group.
  if not next(groups) and is_waiting(indexed(alert[1], id)) then break end
  forget(id, alert[1])
  done = done + 1
end
if done == 0 then return 0 end
return redis.call('XTRIM', key.alerts, 'MAXLEN', redis.call('XLEN', key.alerts) - done)
