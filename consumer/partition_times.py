"""The event time that each partition has passed."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

# A time counts once this many records in a row have reached it, so that a stray one cannot make the clock jump.
_WITNESSES = 5


class PartitionTimes:
    def __init__(self, stored: dict[int, float]) -> None:
        self._passed = dict(stored)
        self._recent: dict[int, deque[float]] = {}

    def __getitem__(self, partition: int) -> float:
        return self._passed.get(partition, 0.0)

    def add(self, partition: int, times: NDArray[np.float64]) -> None:
        recent = self._recent.setdefault(partition, deque(maxlen=_WITNESSES))
        recent.extend(times[-_WITNESSES:].tolist())
        if len(recent) == _WITNESSES:
            self._passed[partition] = max(self[partition], min(recent))
