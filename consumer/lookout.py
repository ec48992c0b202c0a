"""A scorer's regular look at its servers. It has a thread of its own, so that no transaction waits for it."""

from concurrent.futures import Future, ThreadPoolExecutor

from ..stream.log import Log, Topic
from ..stream.progress import read_progress
from ..stream.store import RedisFull, Store
from ..stream.workers import Heartbeat


class TopicChanged(Exception):
    """It was made again, or has new partitions."""


class Lookout:
    def __init__(self, kafka: Log, store: Store, topic: str, heartbeat: Heartbeat) -> None:
        self._kafka, self._store, self._topic, self._heartbeat = kafka, store, topic, heartbeat
        self._thread = ThreadPoolExecutor(1, "lookout")
        self._look: Future[None] | None = None
        self.memory_is_limited = False

    def start(self, expected: Topic, state: str) -> None:
        """Check Redis's memory and the topic, and then beat the heart, unless the last look is still under way."""
        self._look = self._look or self._thread.submit(self._look_around, expected, state)

    def report(self, wait: bool) -> None:
        """Raises what the last look found wrong."""
        if self._look and (wait or self._look.done()):
            look, self._look = self._look, None
            look.result()

    def close(self) -> None:
        self._thread.shutdown()

    def lag(self, topic: Topic | None = None) -> int:
        return read_progress(self._store).lag(self._kafka.offsets(self._topic, "latest", topic))

    def check_memory(self) -> None:
        memory = self._store.memory()
        self.memory_is_limited = memory.limit > 0
        if memory.is_nearly_full:
            self._heartbeat.beat("paused: Redis is nearly full", self.lag())
            raise RedisFull(f"Redis is {memory.used / memory.limit:.0%} full, and the monitor needs the rest")

    def _look_around(self, expected: Topic, state: str) -> None:
        self.check_memory()
        if self._kafka.require(self._topic) != expected:
            raise TopicChanged
        self._heartbeat.beat(state, self.lag(expected))
