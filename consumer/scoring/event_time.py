"""The event time that each partition has passed, and times that lie ahead of the present."""

import time
from collections import deque
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ...domain import Clock, ServerUnavailable, TauwatchError
from ...domain.times import MINUTE, MOST_AHEAD
from ...stream.kafka.base import Broker
from ...stream.label_topic import last_replay
from ...stream.names import Topics
from ...stream.redis.client import Store
from ...stream.redis.mappings import stored_mapping

# A time counts once this many records in a row have reached it, so that a stray one cannot make the clock jump.
CONFIRMATIONS = 5
_CLOCK_SKEW = 5 * MINUTE


class Present:
    """Only a replay's times can lie in the future."""

    def __init__(self, kafka: Broker, store: Store, clock: Clock = time) -> None:
        self._kafka, self._store, self._clock = kafka, store, clock
        self.is_replay = cache(self._find_replay)

    def clamp(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """A transaction that is dated far ahead is happening now."""
        ahead = times > (now := self._clock.time()) + MOST_AHEAD
        return np.where(ahead, now, times) if ahead.any() and not self.is_replay() else times

    def _find_replay(self) -> bool:
        """A replay sends a mark before its first transaction, so the answer never changes."""
        ours, topic = Topics(self._store.name), stored_mapping(self._store, "transactions").topic
        try:
            return topic == ours.transactions and last_replay(self._kafka, ours.labels) is not None
        except ServerUnavailable:
            raise
        except TauwatchError:  # a scorer need not be allowed to read labels
            return False


class EventTimes:
    def __init__(self, stored: dict[int, float], is_replay: Callable[[], bool]) -> None:
        """``is_replay`` is asked when a time lies in the future."""
        self._passed = dict(stored)
        self._is_replay = is_replay
        self._recent: dict[int, deque[float]] = {}

    def __getitem__(self, partition: int) -> float:
        return self._passed.get(partition, 0.0)

    def add(self, partition: int, times: NDArray[np.float64], wall_time: float) -> None:
        if times.max(initial=0) > wall_time + MOST_AHEAD and not self._is_replay():
            # Among payments that are dated ahead, those of the next hours are no local times either.
            times = times[times <= wall_time + _CLOCK_SKEW]
        recent = self._recent.setdefault(partition, deque(maxlen=CONFIRMATIONS))
        recent.extend(times[-CONFIRMATIONS:].tolist())
        if len(recent) == CONFIRMATIONS:
            self._passed[partition] = max(self[partition], min(recent))
