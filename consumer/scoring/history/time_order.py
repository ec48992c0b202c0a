"""A scorer's partitions merged by event time. In a backlog, Kafka hands over days of one before any of the next."""

import math
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ....domain import Clock
from ....stream.kafka.base import BATCH_RECORDS, NO_RECORDS, Consumer, Offsets, Records
from ..event_time import CONFIRMATIONS
from .day_gate import PATIENCE_SECONDS, Heads

_MOST_HELD = 32 * BATCH_RECORDS
_BACKLOG_RECORDS = 256
"""With fewer held, traffic is live, and asking Kafka for the ends would take longer than scoring."""


class _Run(NamedTuple):
    """Records of one partition. Their times never fall, and leave out any that stray ahead of their neighbours."""

    records: Records
    times: NDArray[np.float64]


class TimeOrder:
    def __init__(self, offsets: Offsets, read_ends: Callable[[], Offsets], clock: Clock) -> None:
        """``offsets`` are where the scorer's partitions start."""
        self._read_ends, self._clock = read_ends, clock
        self.fetched = dict(offsets)
        """The offset after each partition's last record so far."""
        self._ends = read_ends()
        self._runs = {partition: deque[_Run]() for partition in offsets}
        self._held = Counter[int]()
        self._paused: set[int] = set()
        self._missed_since: dict[int, float] = {}
        self._most = max(_MOST_HELD // max(len(offsets), 1), 2 * BATCH_RECORDS)

    @property
    def heads(self) -> Heads:
        firsts = {partition: runs[0] for partition, runs in self._runs.items() if runs}
        return {partition: (int(run.records.offsets[0]), float(run.times[0])) for partition, run in firsts.items()}

    @property
    def has_plenty(self) -> bool:
        return all(self._runs.values()) and self._held.total() >= BATCH_RECORDS

    def add(self, records: Records, times: NDArray[np.float64]) -> None:
        """A record whose time is NaN keeps its place among its neighbours."""
        for partition in np.unique(records.partitions).tolist():
            rows = np.flatnonzero(records.partitions == partition)
            padded = np.append(times[rows], np.full(CONFIRMATIONS - 1, np.nan))
            least = np.fmin.reduce(sliding_window_view(padded, CONFIRMATIONS), axis=1)
            run = _Run(records if len(rows) == len(records) else records.take(rows), np.fmax.accumulate(least))
            if runs := self._runs[partition]:
                np.fmin(runs[-1].times[1 - CONFIRMATIONS :], run.times[0], out=runs[-1].times[1 - CONFIRMATIONS :])
                np.maximum.accumulate(runs[-1].times, out=runs[-1].times)
            np.nan_to_num(run.times, copy=False)
            runs.append(run)
            self._held[partition] += len(rows)
            self.fetched[partition] = int(run.records.offsets[-1]) + 1
            self._missed_since.pop(partition, None)

    def whole_through(self, consumer: Consumer) -> float:
        """The time up to which no record is still to be fetched."""
        if self._held.total() >= _BACKLOG_RECORDS and self._has_outrun_ends():
            self._ends = self._read_ends()
        missed = [part for part, runs in self._runs.items() if not runs and self._has_more(part)]
        if missed:  # or only markers of transactions are left
            self.fetched |= {
                part: max(at, self.fetched[part]) for part, at in consumer.positions().items() if part in missed
            }
            now = self._clock.time()
            for partition in filter(self._has_more, missed):
                if now - self._missed_since.setdefault(partition, now) < PATIENCE_SECONDS:
                    return -math.inf
        lasts = (runs[-1].times[-1] for part, runs in self._runs.items() if runs and self._has_more(part))
        return float(min(lasts, default=math.inf))

    def release(self, before: float) -> Records:
        """The held records before a time, in order."""
        parts, times = [NO_RECORDS], [np.empty(0)]
        for partition, runs in self._runs.items():
            latest = -math.inf
            while runs and (count := int(runs[0].times.searchsorted(before))):
                records, own = runs.popleft()
                parts.append(records[:count])
                times.append(np.maximum(own[:count], latest))
                self._held[partition], latest = self._held[partition] - count, times[-1][-1]
                if count < len(own):
                    runs.appendleft(_Run(records[count:], own[count:]))
        if len(parts) <= 2:
            return parts[-1]
        return Records.joined(parts).take(np.concatenate(times).argsort(kind="stable"))

    def limit_memory(self, consumer: Consumer) -> None:
        """Pause the partitions that are far ahead, and resume them in time."""
        for partition, held in self._held.items():
            if held > self._most and partition not in self._paused:
                consumer.pause(partition)
                self._paused.add(partition)
            elif held < self._most // 2 and partition in self._paused:
                consumer.seek({partition: self.fetched[partition]})
                self._paused.remove(partition)

    def _has_more(self, partition: int) -> bool:
        return self.fetched[partition] < self._ends.get(partition, 0)

    def _has_outrun_ends(self) -> bool:
        """Whether records have come since the ends were read, so that others may have too."""
        return len(self.fetched) > 1 and any(
            at > self._ends.get(partition, 0) for partition, at in self.fetched.items()
        )
