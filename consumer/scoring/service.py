"""The scoring service. It keeps nothing that it cannot make again, so it may die or be replaced at any moment."""

import logging
import time
from contextlib import suppress
from functools import partial

from ...domain import Clock, ServerUnavailable, TauwatchError
from ...stream.kafka.base import BATCH_RECORDS, Broker, Closing, Consumer, OffsetGap, Start, Topic
from ...stream.kafka.gaps import offsets_after_gaps
from ...stream.label_topic import replay_is_running
from ...stream.names import Topics
from ...stream.redis.client import Store
from ...stream.redis.deployments import Deployments
from ...stream.redis.mappings import stored_mapping
from ...stream.redis.offsets import read_progress, set_offsets
from ...stream.redis.outbox import outbox_age
from ...stream.redis.workers import HEARTBEAT_SECONDS, Heartbeat
from ...util.retry import Every
from ...util.text import threshold_text
from .assignment import Assignment, Refused
from .batch import BatchScorer
from .first_start import first_offsets
from .health_check import HealthCheck, TopicChanged
from .history.day_gate import DayGate
from .history.feed import Feed
from .history.sole_reader import SoleReader
from .history.time_order import TimeOrder
from .publisher import Publisher

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_TOPIC_WAIT_SECONDS = 10.0
_WAITING = "waiting for the topic"


class ScoringService(Closing):
    def __init__(
        self, kafka: Broker, store: Store, start: Start = "earliest", skip_gap: bool = False, clock: Clock = time
    ) -> None:
        """``start`` counts only if the pipeline has never read its topic."""
        self._kafka, self._store, self._clock = kafka, store, clock
        self._start: Start = start
        self._skip_gap = skip_gap
        self._scoring = BatchScorer(kafka, store, stored_mapping(store, "transactions"), clock=clock)
        self._topic = self._scoring.mapping.topic
        self._consumer: Consumer | None = None
        self._joined = Topic("", 0)
        self._assignment: Assignment | None = None
        self._idle = True
        self._is_first = False
        self._started_at = clock.time()
        self._upkeep = Every(HEARTBEAT_SECONDS, clock)
        self.heartbeat = Heartbeat(store, "scorer", clock)
        self._health_check = HealthCheck(kafka, store, self._topic, self.heartbeat, clock)
        self._gate: DayGate | None = None
        self._publisher: Publisher | None = None
        self._announce()

    def step(self) -> bool:
        # Whatever goes wrong, the assignment is dropped, and the next step asks Redis where we stand.
        assignment, self._assignment = self._assignment, None
        try:
            self._health_check.report(wait=assignment is None or self._idle)
        except TopicChanged:  # the clients would take minutes to notice new partitions
            self._leave()
            return True
        consumer = self._consumer or self._join()
        if consumer is None:
            return False
        if assignment is None or consumer.needs_seek:
            assignment = self._resume(consumer)
        try:
            if self._upkeep.due():
                assignment.write_all(consumer)
                self._keep_history(consumer)
                state = "scoring" if consumer.assigned else "no partitions"
                self._health_check.start(self._joined, self._scoring.mapping, state)
            if self._must_read_otherwise(consumer):
                assignment.write_all(consumer)
                self._leave()
                return True
            if self._publisher and self._scoring.publishes and not self._publisher.has_room(_POLL_SECONDS):
                self._assignment = assignment
                return True
            records = assignment.poll(consumer, _POLL_SECONDS)
            self._idle = not records
            if consumer.needs_seek:
                return True
            if self._health_check.memory_is_limited and len(records) > BATCH_RECORDS / 16:
                self._health_check.check_memory()
            self._idle = not assignment.take(records, consumer)
        except Refused, OffsetGap:  # resuming names a gap
            return True
        self._assignment = assignment
        return not self._idle

    def drained(self) -> bool:
        is_young = self._clock.time() - self._started_at <= _TOPIC_WAIT_SECONDS
        if self._consumer is None and not is_young:
            self._kafka.require(self._topic)
        if self._is_first and is_young and not (self._consumer and self._consumer.assigned):
            return False  # only a member can tell the group where the pipeline began
        ours = Topics(self._store.name)
        # Again after asking, since a replay may have sent its last records in between.
        return (
            self._write_all()
            and self._health_check.lag() == 0
            and not (
                self._topic == ours.transactions and replay_is_running(self._kafka, ours.labels, self._clock.time())
            )
            and self._health_check.lag() == 0
            and self._is_all_published()
        )

    def close(self) -> None:
        with suppress(ServerUnavailable):
            self._write_all()
        self._health_check.close()
        self._leave()
        for part in filter(None, (self._publisher, self._gate, self._scoring.replica)):
            part.close()
        self.heartbeat.sign_off()

    def settle_start(self) -> None:
        """Decide where scoring starts or goes on, if the topic exists. Joining it does so too."""
        if self._kafka.describe(self._topic):
            self._settle_start()

    def _announce(self) -> None:
        active = self._scoring.deployment.active
        log.info(
            "Scoring %s with model %s at threshold %s",
            self._topic,
            active.model,
            threshold_text(active.policy.threshold),
        )

    def _join(self) -> Consumer | None:
        topic = self._kafka.describe(self._topic)
        if topic is None:
            if self.heartbeat.state != _WAITING:
                log.info("Waiting for topic %s", self._topic)
            self.heartbeat.beat(_WAITING)
            self._clock.sleep(2 * _POLL_SECONDS)
            return None
        self._joined = topic
        self._consumer = self._kafka.consumer(self._topic, group=Topics(self._store.name).scorers)
        if self._must_read_otherwise(self._consumer):
            self._consumer = SoleReader(self._consumer, partial(self._kafka.consumer, self._topic))
        return self._consumer

    def _must_read_otherwise(self, consumer: Consumer) -> bool:
        replica = self._scoring.replica
        return replica is not None and replica.unkeyed != isinstance(consumer, SoleReader)

    def _keep_history(self, consumer: Consumer) -> None:
        """With nothing left to commit."""
        if self._gate and (replica := self._scoring.replica):
            replica.catch_up()
            self._gate.read_labels()
            if 0 in consumer.assigned:
                replica.compact()

    def _leave(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer:
            consumer.close()

    def _resume(self, consumer: Consumer) -> Assignment:
        """Take up the model, the policy and the offsets that Redis has."""
        store, before = self._store, self._scoring
        self._health_check.check_memory()
        if Deployments(store).latest() is None:
            raise TauwatchError(
                f"Redis has lost pipeline {store.name!r}: restore it, or start again with `consume --model BUNDLE`"
            )
        self._scoring = BatchScorer(self._kafka, store, stored_mapping(store, "transactions"), before)
        if self._scoring.deployment.active != before.deployment.active:
            self._announce()
        self._start_publisher(before.publishes)
        self._settle_start()
        progress, feed = read_progress(store), None
        consumer.seek(progress.offsets)
        if replica := self._scoring.replica:
            replica.catch_up()  # now it has all that came before those offsets
            self._gate = self._gate or DayGate(self._kafka, store, self._topic, replica, self._clock)
            ours = {
                partition: offset for partition, offset in progress.offsets.items() if partition in consumer.assigned
            }
            order = TimeOrder(ours, partial(self._kafka.offsets, self._topic, "latest", self._joined), self._clock)
            feed = Feed(order, self._gate, self._scoring)
        return Assignment(store, self._scoring, progress, feed, self._publisher, self.heartbeat, self._clock)

    def _start_publisher(self, was_publishing: bool) -> None:
        """Also where decisions have been turned off and some are left. Kafka's refusing those stops no scorer."""
        if self._publisher and was_publishing != self._scoring.publishes:
            self._publisher.close()
            self._publisher = None
        if not self._publisher and (self._scoring.publishes or outbox_age(self._store) is not None):
            self._publisher = Publisher(self._kafka, self._store)

    def _is_all_published(self) -> bool:
        if not self._publisher or (self._publisher.failure and not self._scoring.publishes):
            return True
        return outbox_age(self._store) is None

    def _settle_start(self) -> None:
        store, stored = self._store, read_progress(self._store)
        topic_id, offsets = offsets_after_gaps(
            self._kafka, self._topic, stored.topic_id, stored.offsets, self._skip_gap
        )
        if not stored.topic_id:
            offsets = first_offsets(self._kafka, store.name, self._topic, self._start, self._skip_gap)
            self._is_first = True
        if offsets:
            set_offsets(store, stored, topic_id, offsets)
        self._skip_gap = False

    def _write_all(self) -> bool:
        assignment, self._assignment = self._assignment, None
        if assignment and self._consumer:
            with suppress(Refused):
                assignment.write_all(self._consumer)
                self._assignment = assignment
        return self._assignment is not None
