"""Sending a plan to Kafka at the pace of its event times, or as fast as it goes."""

import logging
import math
import time
from collections.abc import Iterable
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..datasets.history import key_hashes
from ..domain import Clock, Label, ProgressMark, TauwatchError
from ..domain.times import DAY
from ..history.events import NOBODY, first_time_needing
from ..stream.kafka.base import Broker, Closing, Topic
from ..stream.label_topic import read_label_topic
from ..stream.names import Topics
from ..stream.redis.alerts.queue import were_alerted, were_declined
from ..stream.redis.client import Store
from ..stream.redis.offsets import read_progress
from ..stream.serde.labels import REPLAY_SILENCE_SECONDS, ReplayProgress, encode_label, encode_mark
from ..stream.serde.mapping import TopicMapping
from .declines import Declines
from .records import encode_records
from .reviewer import Reviewer
from .simulation.options import TrafficOptions
from .simulation.plan import Plan

log = logging.getLogger(__name__)

TRAINING_WINDOW = 60 * DAY
CHUNK_ROWS = 8192
WATCHABLE_SECONDS = 300
# One chunk may be unconfirmed, one confirmed but unmarked, and marks are at most two chunks apart.
_ROWS_PAST_A_MARK = 5 * CHUNK_ROWS
_TICK_SECONDS = 0.01
_MARK_SECONDS = REPLAY_SILENCE_SECONDS / 5


class AlreadyReplayed(TauwatchError):
    """The pipeline has had all of this very plan."""


class _Point(NamedTuple):
    """So many rows, which include all those before an event time."""

    rows: int
    time: float


def depends_on_alerts(options: TrafficOptions) -> bool:
    """Whether the labels do, whatever the policy."""
    return options.review or options.alert_action == "decline"


def watchable_speed(plan: Plan) -> float:
    times = plan.traffic.times
    return max(1.0, float(f"{(times[-1] - times[0]) / WATCHABLE_SECONDS:.1g}"))


class Replay(Closing):
    def __init__(
        self,
        plan: Plan,
        kafka: Broker,
        name: str,
        store: Store | None = None,
        speed: float = math.inf,
        partitions: int = 4,
        clock: Clock = time,
    ) -> None:
        """``store`` is needed where `depends_on_alerts`. Elsewhere it shows which payments `decline-above` stops."""
        self._plan, self._kafka, self._store, self._speed, self._clock = plan, kafka, store, speed, clock
        self._topics = Topics(name)
        self._declines = Declines(store, clock) if store and not depends_on_alerts(plan.options) else None
        self._keeps_pace = store is not None and self._declines is None
        self._by_card = plan.schema.history and plan.schema.entity_column in plan.traffic.pool.columns.column_names
        self._already_sent: set[bytes | None] = set()
        self._sent = self._settled = self._resumed = self._marked = self._find_place(name)
        create_labels_topic(kafka, name, plan.schema.horizon)
        self._confirmed = -math.inf
        self._producer = kafka.producer()
        self._reviewer = Reviewer(store, plan) if store and plan.options.review else None
        self._marked_at = self._started_at = clock.time()
        # First of all, so that the services know of the replay before they meet its topic.
        self._send_labels([], [plan.labels.last_mark(self._settled.time)])
        self._producer.flush()
        self._partitions = create_transactions_topic(kafka, name, partitions, plan.schema.horizon).partitions

    @property
    def rows_sent(self) -> int:
        return self._sent.rows

    @property
    def done(self) -> bool:
        return self.has_passed(math.inf)

    def has_passed(self, time: float) -> bool:
        """Whether Kafka has everything up to an event time that `step` was given."""
        return self._confirmed >= time

    def seconds_left(self) -> float:
        times = self._plan.traffic.times
        return float(times[-1] - min(max(self._sent.time, times[0]), times[-1])) / self._speed

    def step(self, until: float = math.inf) -> None:
        """Send what is due, up to an event time. It does nothing while it needs alerts that are yet to be raised."""
        # What was sent ahead of the scorers is settled first, since with history they wait for its labels.
        keeps_pace = self._declines.are_worth_waiting_for() if self._declines else self._keeps_pace
        waits, self._keeps_pace = keeps_pace and self._keeps_pace, keeps_pace
        reached = self._reach(until)
        # Encoding overlaps with Kafka's taking the chunk before.
        records = None if waits else self._encode(reached.rows)
        self._producer.flush()
        if waits and self._is_ahead_of_the_scorers():
            self._say_still_running()
            self._clock.sleep(_TICK_SECONDS)
            return
        self._settle()
        self._producer.send(self._topics.transactions, self._encode(reached.rows) if records is None else records)
        idle, self._sent = reached.rows - self._sent.rows < CHUNK_ROWS, reached
        if self._settled.time >= until:
            self._producer.flush()
            self._confirmed = until
        elif idle and reached.time < until:
            self._clock.sleep(_TICK_SECONDS)

    def pause(self) -> None:
        """Say that stopping here is meant, so that it is not reported as a problem. `step` goes on from here."""
        self._send_labels([], [self._plan.labels.last_mark(self._settled.time)], paused=True)
        self._producer.flush()

    def close(self) -> None:
        self._producer.close()

    def _is_ahead_of_the_scorers(self) -> bool:
        ends = self._kafka.offsets(self._topics.transactions, "latest")
        return self._store is not None and read_progress(self._store).lag(ends) > 0

    def _find_place(self, name: str) -> _Point:
        kafka = self._kafka
        found = read_label_topic(kafka, TopicMapping(self._topics.labels))
        before = found.replay
        if before is None:
            refuse_live_pipeline(kafka, name)
            return _Point(0, -1.0)
        if before.done or before.run != self._plan.run:
            is_same = before.run == self._plan.run
            what = "this file already" if is_same else "another file, or other options"
            raise (AlreadyReplayed if is_same else TauwatchError)(
                f"pipeline {name!r} has replayed {what}: clear it with `tauwatch reset`, or choose another with --name"
            )
        log.info("Carrying on after %s transactions", f"{before.rows:,}")
        self._already_sent = set(map(encode_label, found.labels))
        if transactions := kafka.describe(self._topics.transactions):
            reach = _ROWS_PAST_A_MARK // (1 if self._by_card else transactions.partitions) + CHUNK_ROWS
            self._already_sent.update(kafka.tail(self._topics.transactions, reach))
        return _Point(before.rows, before.clock)

    def _reach(self, until: float) -> _Point:
        """After the last transaction there is nothing to watch, so the labels still due go at once."""
        times, sent = self._plan.traffic.times, self._sent
        due = until
        if self._speed < math.inf:
            due = min(due, max(self._resumed.time, times[0]) + (self._clock.time() - self._started_at) * self._speed)
        most = sent.rows + CHUNK_ROWS
        if self._keeps_pace and self._plan.schema.history:  # scorers wait for a day's chargebacks, and those for them
            most = min(most, int(np.searchsorted(times, first_time_needing(sent.time))))
        rows = max(sent.rows, min(int(np.searchsorted(times, due, side="right")), most))
        return _Point(
            rows, max(sent.time, until) if rows == len(times) else max(sent.time, float(min(due, times[rows])))
        )

    def _encode(self, stop: int) -> Iterable[tuple[int, bytes, bytes]]:
        if stop == self._sent.rows:
            return ()
        positions = np.arange(self._sent.rows, stop)
        table, ids = self._plan.traffic.table(positions), self._plan.traffic.ids(positions)
        values = encode_records(ids, table.times, table.columns)
        cards = key_hashes(table, table.schema.entity_column) if self._by_card else None
        places = positions if cards is None else np.where(cards == NOBODY, positions.astype(np.uint64), cards)
        records = zip((places % self._partitions).tolist(), map(str.encode, ids), values, strict=True)
        return (
            compress(records, (value not in self._already_sent for value in values)) if self._already_sent else records
        )

    def _settle(self) -> None:
        """Send the verdicts, chargebacks and marks that go with the transactions that Kafka now has."""
        labels, after, through = self._plan.labels, self._settled.time, self._sent.time
        if self._reviewer:
            self._reviewer.work_through(through)
        store = self._store if not self._declines or self._declines.are_made() else None
        chargebacks = labels.chargebacks(
            after, through, store and partial(were_alerted, store), store and partial(were_declined, store)
        )
        self._settled = self._sent
        self._send_labels(chargebacks, labels.marks(after, through))
        self._say_still_running()

    def _say_still_running(self) -> None:
        overdue = self._clock.time() - self._marked_at > _MARK_SECONDS
        is_new_day = self._plan.schema.history and self._settled.time // DAY > self._marked.time // DAY
        if overdue or is_new_day or self._settled.rows - self._marked.rows >= CHUNK_ROWS:
            self._send_labels([], [self._plan.labels.last_mark(self._settled.time)])

    def _send_labels(self, labels: list[Label], marks: list[ProgressMark], paused: bool = False) -> None:
        """The last mark carries the replay's progress."""
        values = [value for value in map(encode_label, labels) if value not in self._already_sent]
        if marks:
            self._marked, self._marked_at = self._settled, self._clock.time()
            clock = min(self._marked.time, float(self._plan.labels.boundaries[-1]))
            progress = ReplayProgress(
                self._plan.run, clock, self._marked.rows, self._marked.time == math.inf, self._marked_at, paused
            )
            values += [*map(encode_mark, marks[:-1]), encode_mark(marks[-1], progress)]
        self._producer.send(self._topics.labels, ((0, None, value) for value in values))


def create_labels_topic(kafka: Broker, name: str, horizon: float) -> Topic:
    return kafka.create(Topics(name).labels, 1, horizon + TRAINING_WINDOW)


def create_transactions_topic(kafka: Broker, name: str, partitions: int, horizon: float) -> Topic:
    """Kafka's default of 7 days would lose rows before their labels mature."""
    return kafka.create(Topics(name).transactions, partitions, horizon + TRAINING_WINDOW)


def refuse_live_pipeline(kafka: Broker, name: str) -> None:
    """A replay would set the clock for the live traffic too. This is for one that found no mark of an earlier one."""
    ours = Topics(name)
    used = [topic for topic in kafka.committed(ours.scorers) if topic != ours.transactions]
    if (found := kafka.describe(ours.transactions)) and any(kafka.offsets(ours.transactions, "latest", found).values()):
        used.append(ours.transactions)
    if used:
        raise TauwatchError(
            f"pipeline {name!r} has live traffic, in topic {used[0]}, and a replay would move its clock: give the "
            "replay a pipeline of its own with --name"
        )
