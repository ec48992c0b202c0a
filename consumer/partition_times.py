"""The event time that each partition has passed."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from ..domain.times import DAY

# A time counts once this many records in a row have reached it, so that a stray one cannot make the clock jump.
_WITNESSES = 5


class PartitionTimes:
    def __init__(self, stored: dict[int, float]) -> None:
        self._passed = dict(stored)
        self._recent: dict[int, deque[float]] = {}

    def __getitem__(self, partition: int) -> float:
        return self._passed.get(partition, 0.0)

    def add(self, partition: int, times: NDArray[np.float64], wall_time: float) -> None:
        recent = self._recent.setdefault(partition, deque(maxlen=_WITNESSES))
        recent.extend(_plausible(times, max(wall_time, self[partition], *recent))[-_WITNESSES:].tolist())
        if len(recent) == _WITNESSES:
            self._passed[partition] = max(self[partition], min(recent))


def _plausible(times: NDArray[np.float64], present: float) -> NDArray[np.float64]:
    """A time in the future is believed only if the traffic has walked there, in steps of at most a day."""
    if times.max(initial=0) <= present + DAY:
        return times
    future = np.sort(times[times > present])
    leaps = np.flatnonzero(np.diff(future, prepend=present) > DAY)
    return times[times < future[leaps[0]]] if len(leaps) else times
