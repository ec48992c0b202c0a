"""Whether a day's known frauds are whole: all earlier transactions are scored, and all earlier chargebacks read.

Live traffic never waits here, since a day counts only from an hour after its end. A backlog or a replay does, so that
no partition gets a day ahead of the others, and the scores are those that live traffic would have had.
"""

import logging
import math
from collections.abc import Mapping

from ....domain import Clock
from ....history.events import LAG, first_time_needing
from ....stream.kafka.base import Broker, Offsets
from ....stream.redis.client import Store
from ....stream.redis.offsets import announce_next_times, read_progress
from ....util.retry import Every
from .chargebacks import ChargebackReader
from .replica import Replica

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 45.0
"""Longer than the group takes to replace a scorer that died. After it, scoring goes on with what there is."""
_LABEL_SECONDS = 60.0
_REPLAY = -1
"""Stands among the partitions for a replay, which has yet to send the later chargebacks."""

Heads = Mapping[int, tuple[int, float]]
"""For each partition that has records held, the first one's offset and time."""


class DayGate:
    def __init__(self, kafka: Broker, store: Store, topic: str, replica: Replica, clock: Clock) -> None:
        self._kafka, self._store, self._topic, self._replica, self._clock = kafka, store, topic, replica, clock
        self._chargebacks = ChargebackReader(kafka, store)
        self._labels_due = Every(_LABEL_SECONDS, clock)
        self._ends: Offsets = {}
        self._waits_for_replay = False
        self._shut_at: float | None = None
        self._given_up: dict[int, float] = {}
        """Where each partition stood when the wait for it ended. It is not waited for until it moves."""

    def read_labels(self) -> None:
        """Now and then, for labels that come with an earlier date."""
        if self._labels_due.due():
            self._look()

    def restart_wait(self) -> None:
        """After an outage or a rebalance, which the others have had to get over too."""
        self._shut_at, self._ends = None, {}

    def close(self) -> None:
        self._chargebacks.close()

    def open_until(self, heads: Heads, fetched: Offsets, whole_through: float) -> float:
        """The event time before which records can be scored. All that this scorer has scored must be committed.

        It has ``fetched`` the records before some offsets, and those are all of its own up to ``whole_through``.
        """
        if self._waits_for_replay or any(offset > self._ends.get(part, 0) for part, offset in fetched.items()):
            self._look()
        now, first, others = self._clock.time(), min(time for _, time in heads.values()), self._others(heads)
        awaited = {part: time for part, (place, time) in others.items() if self._given_up.get(part) != place}
        waited_for = [part for part, time in awaited.items() if first_time_needing(time) <= first]
        self._waits_for_replay = _REPLAY in waited_for
        if waited_for:
            self._shut_at = self._shut_at or now
            if now - self._shut_at < PATIENCE_SECONDS:
                return -math.inf
            late = "the replay" if self._waits_for_replay else f"partition {min(waited_for)}"
            log.warning("Scoring goes on, although %s has yet to finish the day before", late)
            self._given_up |= {part: others[part][0] for part in waited_for}
        self._shut_at = None
        self._replica.catch_up()
        own = whole_through if whole_through < math.inf else first
        return first_time_needing(max(first - LAG, min([own - LAG, *awaited.values()])))

    def _look(self) -> None:
        """What was sent before a record that is in Kafka now, is there too."""
        self._ends, before = {}, self._chargebacks.replay  # so that a look that fails is repeated
        ends = self._kafka.offsets(self._topic, "latest")
        self._chargebacks.read_into(self._replica.history)
        # A replay's transactions up to its new mark may have come only just now.
        self._ends = ends if self._chargebacks.replay == before else self._kafka.offsets(self._topic, "latest")

    def _others(self, heads: Heads) -> dict[int, tuple[float, float]]:
        """For whatever has more to come: its place, and the event time that it has reached."""
        reached: dict[int, tuple[float, float]] = {}
        if others := self._ends.keys() - heads.keys():
            announce_next_times(self._store, heads)
            progress = read_progress(self._store)
            for part in others:
                if (offset := progress.offsets.get(part, 0)) < self._ends[part]:
                    reached[part] = offset, max(progress.times.get(part, 0), progress.next_times.get(part, 0))
        replay = self._chargebacks.replay
        if replay and not (replay.done or replay.paused):
            reached[_REPLAY] = replay.clock, replay.clock
        return reached
