"""Scoring on from the offsets that Redis had, for as long as Redis agrees."""

from collections.abc import Callable

from ..domain import Clock
from ..stream.log import Reader, Records
from ..stream.progress import MAX_ALERTS_PER_COMMIT, Advance, Progress, commit
from ..stream.store import Store
from ..stream.workers import Heartbeat
from .partition_times import PartitionTimes
from .probation import Probation
from .scoring import Scoring
from .unwritten import Unwritten

# The Python objects of more records would leave the processor's cache.
_RECORDS_AT_ONCE = 1024


class Refused(Exception):
    """The offsets, the topic or the deployment are no longer those that the run began with."""


class ScoringRun:
    def __init__(
        self,
        store: Store,
        scoring: Scoring,
        progress: Progress,
        is_replay: Callable[[], bool],
        heartbeat: Heartbeat,
        clock: Clock,
    ) -> None:
        self._store, self._scoring, self._heartbeat, self._clock = store, scoring, heartbeat, clock
        self.topic_id, self._offsets = progress.topic_id, progress.offsets
        self._times = PartitionTimes(progress.times, is_replay)
        self._unwritten = Unwritten()
        self._probation = Probation(store, scoring.deployment.active.model, scoring.proof)

    def take(self, records: Records) -> None:
        """The next records of our partitions, if any."""
        for part in records.parts(_RECORDS_AT_ONCE):
            self._score(part)
        if not records and self._probation.held:
            self._score(records)
        if self._unwritten.records and (not records or self._unwritten.is_due(self._clock.time())):
            self._write()

    def write_all(self, reader: Reader) -> None:
        """Also moves on over offsets that hold no record. Even with nothing to write, it shows if Redis agrees."""
        if not self._probation.held:
            ours = {partition: offset for partition, offset in self._offsets.items() if partition in reader.assigned}
            reached = ours | self._unwritten.offsets
            positions = reader.positions()
            self._unwritten.offsets = {part: max(offset, positions.get(part, 0)) for part, offset in reached.items()}
            self._write()
            reader.commit({partition: self._offsets[partition] for partition in ours})

    def _score(self, records: Records) -> None:
        if self._probation.held:
            records = self._probation.held + records
        decoded, outcome = self._scoring.score(records)
        now = self._clock.time()
        if self._probation.holds(records, outcome, now):
            return
        if len(outcome.alerts) > MAX_ALERTS_PER_COMMIT:
            for part in records.parts(MAX_ALERTS_PER_COMMIT):
                self._score(part)
            return
        if self._unwritten.alerts + len(outcome.alerts) > MAX_ALERTS_PER_COMMIT:
            self._write()
        offsets, partitions = records.next_offsets(), records.partitions[decoded.rows]
        for partition in offsets:
            self._times.add(partition, decoded.transactions.times[partitions == partition], now)
        self._unwritten.add(outcome, offsets, len(records), now)

    def _write(self) -> None:
        unwritten, self._unwritten = self._unwritten, Unwritten()
        advances = {part: Advance(self._offsets[part], at, self._times[part]) for part, at in unwritten.offsets.items()}
        revision, feed = self._scoring.deployment.revision, self._scoring.feed
        if not commit(self._store, revision, feed, self.topic_id, advances, unwritten.outcome(), self._scoring.proof):
            raise Refused
        self._offsets |= unwritten.offsets
        self._heartbeat.count(unwritten.records)
