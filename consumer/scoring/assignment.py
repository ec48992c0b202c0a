"""Scoring one assignment of partitions, and committing the results exactly once.

Each commit is one Redis script that writes the ledger block, the alerts, the dead letters, the decisions to publish and
the new offsets together. It is refused if the offsets or the deployment in Redis are no longer those that this scorer
started from.
"""

import logging

import numpy as np

from ...domain import Clock, LedgerBlock
from ...stream.kafka.base import BATCH_RECORDS, Consumer, Offsets, Records
from ...stream.redis.client import MAX_ALERTS_PER_COMMIT, Store
from ...stream.redis.offsets import Advance, Progress, ScoredBatch, commit
from ...stream.redis.workers import Heartbeat
from .batch import BatchScorer
from .dead_letter_limit import DeadLetterLimit
from .event_time import EventTimes
from .history.feed import Feed
from .publisher import Publisher

log = logging.getLogger(__name__)

# The Python objects of more records would leave the processor's cache.
_RECORDS_AT_ONCE = 1024
# A trickle of quiet transactions is written in few blocks, not in a script call each. An alert never waits,
# and nor does a decision that is to be published.
_LINGER_SECONDS = 0.05
_LINGER_RECORDS = 512
_WAIT_SECONDS = 0.002


class Refused(Exception):
    """The offsets, the topic or the deployment are no longer those that the assignment began with."""


class Assignment:
    def __init__(
        self,
        store: Store,
        scoring: BatchScorer,
        progress: Progress,
        feed: Feed | None,
        publisher: Publisher | None,
        heartbeat: Heartbeat,
        clock: Clock,
    ) -> None:
        self._store, self._scoring, self._heartbeat, self._clock = store, scoring, heartbeat, clock
        self.topic_id, self._offsets = progress.topic_id, progress.offsets
        self._unread = np.array([self._offsets.get(part, 0) for part in range(max(self._offsets, default=0) + 1)])
        self._times = EventTimes(progress.times, scoring.present.is_replay)
        self._feed, self._is_busy = feed, False
        self._buffer, self._publisher = WriteBuffer(), publisher
        self._dead_letter_limit = DeadLetterLimit(store, scoring.deployment.active.model, scoring.counter)

    def poll(self, consumer: Consumer, timeout: float) -> Records:
        """With many records held, it only keeps the group from taking this scorer for dead."""
        if not (self._feed and self._feed.order.heads):
            return consumer.poll(BATCH_RECORDS, timeout)
        if not self._is_busy:
            self._clock.sleep(_WAIT_SECONDS)
        return consumer.poll(1 if self._feed.order.has_plenty else BATCH_RECORDS, 0)

    def take(self, records: Records, consumer: Consumer) -> bool:
        """The next records of our partitions, if any. Says whether there was anything to do."""
        fetched = len(records)
        self._check_order(records)
        if self._feed:
            records = self._feed.take(records, consumer, self._write_any)
        self._is_busy = bool(records) or fetched > 1
        for part in records.parts(_RECORDS_AT_ONCE):
            self._score(part)
        if not records and self._dead_letter_limit.held:
            self._score(records)
        if self._buffer.records and (not records or self._buffer.is_due(self._clock.time())):
            self._write()
        return bool(fetched or records)

    def write_all(self, consumer: Consumer) -> None:
        """Also moves on over offsets that hold no record. Even with nothing to write, it shows if Redis agrees."""
        if not self._dead_letter_limit.held:
            ours = {partition: offset for partition, offset in self._offsets.items() if partition in consumer.assigned}
            reached = ours | self._buffer.offsets
            positions = consumer.positions()
            positions |= {part: offset for part, (offset, _) in self._feed.order.heads.items()} if self._feed else {}
            self._buffer.offsets = {part: max(offset, positions.get(part, 0)) for part, offset in reached.items()}
            self._write()
            consumer.commit({partition: self._offsets[partition] for partition in ours})

    def _check_order(self, records: Records) -> None:
        """Under broker faults a client can go back in a partition, and the commit's check would not notice."""
        if (records.offsets < self._unread[records.partitions]).any():
            log.warning("Kafka has sent records that were read before, so the scorer seeks again")
            raise Refused
        np.maximum.at(self._unread, records.partitions, records.offsets + 1)

    def _score(self, records: Records) -> None:
        if self._dead_letter_limit.held:
            records = self._dead_letter_limit.held + records
        decoded, batch = self._scoring.score(records)
        now = self._clock.time()
        if self._dead_letter_limit.holds(records, batch, now):
            return
        if len(batch.alerts) > MAX_ALERTS_PER_COMMIT:
            if self._scoring.replica:
                self._scoring.replica.history.undo_last()
            for part in records.parts(MAX_ALERTS_PER_COMMIT):
                self._score(part)
            return
        if self._buffer.alerts + len(batch.alerts) > MAX_ALERTS_PER_COMMIT:
            self._write()
        offsets, partitions = records.next_offsets(), records.partitions[decoded.rows]
        for partition in offsets:
            self._times.add(partition, decoded.transactions.times[partitions == partition], now)
        self._buffer.add(batch, offsets, len(records), now)

    def _write_any(self) -> None:
        if self._buffer.records:
            self._write()

    def _write(self) -> None:
        buffer, self._buffer = self._buffer, WriteBuffer()
        advances = {part: Advance(self._offsets[part], at, self._times[part]) for part, at in buffer.offsets.items()}
        revision, mapping = self._scoring.deployment.revision, self._scoring.mapping
        done = commit(self._store, revision, mapping, self.topic_id, advances, buffer.joined(), self._scoring.counter)
        if done is None:
            raise Refused
        if self._publisher and done.unpublished:
            self._publisher.add(done.unpublished)
        if self._scoring.replica:
            self._scoring.replica.committed(done.history_entry, buffer.observed)
        self._offsets |= buffer.offsets
        self._heartbeat.count(buffer.records)


class WriteBuffer:
    """Batches that are scored and not yet committed."""

    def __init__(self) -> None:
        self._batches: list[ScoredBatch] = []
        self._since = 0.0
        self.offsets: Offsets = {}
        self.records = self.alerts = self.observed = 0

    def add(self, batch: ScoredBatch, offsets: Offsets, records: int, now: float) -> None:
        if not self._batches:
            self._since = now
        self._batches.append(batch)
        self.offsets |= offsets
        self.records += records
        self.alerts += len(batch.alerts)
        self.observed += bool(batch.events)

    def is_due(self, now: float) -> bool:
        is_urgent = self.alerts > 0 or any(batch.decisions for batch in self._batches)
        return is_urgent or self.records >= _LINGER_RECORDS or now - self._since > _LINGER_SECONDS

    def joined(self) -> ScoredBatch:
        blocks = [batch.block for batch in self._batches if batch.block]
        keyless: dict[str, int] = {}
        for batch in self._batches:
            for role, count in batch.keyless.items():
                keyless[role] = count + (keyless.get(role, 0) if count == len(batch.block or ()) else 0)
        return ScoredBatch(
            LedgerBlock.joined(blocks) if blocks else None,
            [alert for batch in self._batches for alert in batch.alerts],
            [letter for batch in self._batches for letter in batch.dead],
            sum(batch.unseen_categories for batch in self._batches),
            events=b"".join(batch.events for batch in self._batches),
            keyless=keyless,
            unseen_missing=sum(batch.unseen_missing for batch in self._batches),
            decisions=[block for batch in self._batches for block in batch.decisions],
        )
