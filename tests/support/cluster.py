"""Three Kafka brokers that replicate, and a Redis with a replica."""

import signal
from contextlib import contextmanager

import redis
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from .pipeline import wait_for
from .servers import Servers

BROKERS = ("kafka", "kafka2", "kafka3")
# A broker that is away loses its partitions after 4 seconds, not 9.
_PROPERTIES = """
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
replica.lag.time.max.ms=6000
replica.socket.timeout.ms=4000
controller.socket.timeout.ms=4000
replica.fetch.backoff.ms=200
"""


class Cluster(Servers):
    def up(self, *options):
        """Starts whatever is not running."""
        self.folder.mkdir(exist_ok=True)
        properties = self.folder / "more.properties"
        properties.write_text(_PROPERTIES)
        return super().up("--brokers", len(BROKERS), "--replica", "--kafka-properties", properties, *options)

    def stop(self, broker):
        self.down(*self._choose(broker))

    @contextmanager
    def frozen(self, broker):
        self.signal(broker, signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(broker, signal.SIGCONT)

    def leader(self, topic, partition=0):
        def named():
            found = self._partitions(topic).get((topic, partition))
            return found and found.leader > 0 and BROKERS[found.leader - 1]

        return wait_for(named, "a leader")

    def heal(self):
        """Starts the brokers that were stopped, and waits until every partition has all its copies."""
        self.up("--only", "kafka")

        def in_sync():
            partitions = self._partitions().values()
            return partitions and all(len(partition.isrs) == len(BROKERS) for partition in partitions)

        wait_for(in_sync, "the replicas to catch up")

    def fail_over(self):
        """As Sentinel does, without waiting for the last writes. Returns the new primary's port."""
        old, new = self.primary(), ({"redis", "replica"} - {self.primary()}).pop()
        with self._redis(old) as demoted, self._redis(new) as promoted:
            wait_for(lambda: promoted.info("replication")["master_link_status"] == "up", "the replica")
            promoted.replicaof("no", "one")
            demoted.replicaof("127.0.0.1", self.port(new))
            for server in (promoted, demoted):
                server.config_rewrite()
        return self.port(new)

    def primary(self):
        with self._redis("redis") as first:
            return "redis" if first.info("replication")["role"] == "master" else "replica"

    def _redis(self, server):
        return redis.Redis("127.0.0.1", self.port(server))

    def _partitions(self, topic=None):
        try:
            admin = AdminClient({"bootstrap.servers": self.kafka, "allow.auto.create.topics": False, "log_level": 0})
            topics = admin.list_topics(topic, timeout=2).topics
        except KafkaException:
            return {}
        return {(name, number): found for name in topics for number, found in topics[name].partitions.items()}
