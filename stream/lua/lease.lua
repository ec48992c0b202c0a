-- Takes or renews the right to be the active monitor. Replies with the number of its last save, or -1.

local holder, milliseconds = argument(), tonumber(argument())
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local lease = redis.call('HMGET', key.monitor, 'holder', 'until', 'saves')

if lease[1] and lease[1] ~= holder and tonumber(lease[2]) > now then return -1 end
-- A script that begins by deleting may go on writing in a full Redis, where only the monitor can make room.
redis.call('HDEL', key.monitor, 'until')
redis.call('HSET', key.monitor, 'holder', holder, 'until', string.format('%.0f', now + milliseconds))
return tonumber(lease[3] or 0)
