"""The records of one assignment, handed on when their history is whole."""

import math
from collections.abc import Callable

from ....stream.kafka.base import NO_RECORDS, Consumer, Records
from ..batch import BatchScorer
from .day_gate import DayGate
from .time_order import TimeOrder


class Feed:
    def __init__(self, order: TimeOrder, gate: DayGate, scoring: BatchScorer) -> None:
        self.order, self._gate, self._scoring = order, gate, scoring
        self._open_until = -math.inf
        gate.restart_wait()

    def take(self, records: Records, consumer: Consumer, commit: Callable[[], None]) -> Records:
        """Hold the records, and return any that can be scored now."""
        order = self.order
        if records:
            order.add(records, self._scoring.times(records))
        if not (heads := order.heads):
            return NO_RECORDS
        first, whole = min(time for _, time in heads.values()), order.whole_through(consumer)
        if self._open_until <= first <= whole:
            commit()
            self._open_until = max(self._open_until, self._gate.open_until(heads, order.fetched, whole))
        ready = order.release(min(self._open_until, math.nextafter(whole, math.inf)))
        order.limit_memory(consumer)
        return ready
