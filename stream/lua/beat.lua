-- Records a heartbeat. Deleting first lets it through in a full Redis, when `status` is needed most.

local worker, heartbeat = argument(), argument()
redis.call('HDEL', key.workers, worker)
redis.call('HSET', key.workers, worker, heartbeat)
