-- The fields of the alert that each transaction has raised before, or none, by the rule of raise_alerts.
-- The arguments are ids and event times in turn.

-- include alert_index

local found = {}
while cursor < #ARGV do
  local id = argument()
  local alerts = alerts_of(id)
  local alert = at_time(alerts, tonumber(argument()))[1] or redis.call('ZSCORE', key.alerted, id) and latest(alerts)
  found[#found + 1] = alert and redis.call('XRANGE', key.alerts, alert.entry, alert.entry)[1][2] or {}
end
return found
