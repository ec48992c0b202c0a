"""The scoring service. It keeps nothing that Redis does not have, so it may die or be replaced at any moment."""

import logging
import time

from ..domain import Clock, TauwatchError
from ..stream.deployments import Deployments
from ..stream.feed import stored_feed
from ..stream.gaps import places_to_change
from ..stream.label_wire import replay_is_running
from ..stream.log import BATCH_RECORDS, NO_RECORDS, Closing, Log, OffsetGap, Offsets, Reader, Records, Start
from ..stream.names import Topics
from ..stream.progress import (
    MAX_ALERTS_PER_COMMIT,
    Advance,
    Outcome,
    Progress,
    commit,
    place_partitions,
    read_counts,
    read_progress,
)
from ..stream.status import PAUSE_AT_MEMORY_SHARE
from ..stream.store import RedisFull, Store
from ..stream.workers import HEARTBEAT_SECONDS, Heartbeat
from .partition_times import PartitionTimes
from .scoring import Scoring
from .service import Every

log = logging.getLogger(__name__)

PROOF_RECORDS = 100
"""A model that fails on this many records before it has scored one is the wrong model."""
_POLL_SECONDS = 0.1
_TOPIC_WAIT_SECONDS = 10.0
_HOLD_SECONDS = 5.0


class Scorer(Closing):
    def __init__(
        self, kafka: Log, store: Store, start: Start = "earliest", skip_gap: bool = False, clock: Clock = time
    ) -> None:
        """``start`` counts only if the pipeline has never read its topic."""
        self._kafka, self._store, self._clock = kafka, store, clock
        self._start: Start = start
        self._skip_gap = skip_gap
        self._scoring = Scoring(Deployments(store), stored_feed(store, "transactions"))
        self._topic = self._scoring.feed.topic
        self._announce()
        self._reader: Reader | None = None
        self._partitions = 0
        self._progress: Progress | None = None  # None: ask Redis where we stand
        self._times = PartitionTimes({})
        self._proven = False
        self._held, self._held_until = NO_RECORDS, 0.0
        self._memory_limited = True
        self._started_at = clock.time()
        self._upkeep = Every(HEARTBEAT_SECONDS, clock)
        self.heartbeat = Heartbeat(store, "scorer", clock)

    def step(self) -> bool:
        try:
            reader = self._reader or self._join()
            if reader is None:
                return False
            if self._progress is None or reader.unplaced:
                self._resume(reader)
            if self._upkeep.due():
                self._keep_up(reader)
                if self._progress is None:
                    return True
            records = reader.poll(BATCH_RECORDS, _POLL_SECONDS)
            if self._progress is None or reader.unplaced:
                self._progress = None
            elif records or self._held:
                self._score(self._held + records if self._held else records)
            return bool(records) or self._progress is None
        except OffsetGap:
            if self._progress is None:
                raise
            self._progress = None  # resuming names the gap
            return True
        except BaseException:
            self._progress = None
            raise

    def drained(self) -> bool:
        if self._reader is None:
            if self._clock.time() - self._started_at > _TOPIC_WAIT_SECONDS:
                self._kafka.require(self._topic)
            return False
        if self._held:
            return False
        self._pass_markers(self._reader)
        return (
            self._lag() == 0
            and not replay_is_running(self._kafka, Topics(self._store.name).labels, self._clock.time())
            and self._lag() == 0
        )

    def close(self) -> None:
        if self._reader:
            self._reader.commit(self._ours(self._reader))
            self._reader.close()
        self.heartbeat.sign_off()

    def _announce(self) -> None:
        active = self._scoring.deployment.active
        log.info("Scoring %s with model %s at threshold %.4g", self._topic, active.model, active.policy.threshold)

    def _join(self) -> Reader | None:
        topic = self._kafka.describe(self._topic)
        if topic is None:
            if self.heartbeat.state != "waiting for the topic":
                log.info("Waiting for topic %s", self._topic)
            self.heartbeat.beat("waiting for the topic")
            self._clock.sleep(2 * _POLL_SECONDS)
            return None
        self._partitions = topic.partitions
        self._reader = self._kafka.reader(self._topic, group=f"{self._store.name}.scorers")
        return self._reader

    def _resume(self, reader: Reader) -> None:
        """Drop what was read, and take up the model, the policy and the offsets that Redis has."""
        store, self._progress, self._held = self._store, None, NO_RECORDS
        self._check_memory()
        before = self._scoring
        self._scoring = Scoring(Deployments(store), stored_feed(store, "transactions"), before)
        active = self._scoring.deployment.active
        if active != before.deployment.active:
            self._announce()
        self._proven = read_counts(store)[f"scored:{active.model}"] > 0
        seen = read_progress(store)
        topic_id, places = places_to_change(self._kafka, self._topic, seen.topic_id, seen.offsets, self._skip_gap)
        if places:
            place_partitions(
                store, seen, topic_id, places if seen.topic_id else self._kafka.offsets(self._topic, self._start)
            )
        self._skip_gap = False
        progress = read_progress(store)
        reader.seek(progress.offsets)
        self._progress, self._times = progress, PartitionTimes(progress.times)

    def _score(self, records: Records) -> None:
        decoded, outcome = self._scoring.score(records)
        self._proven = self._proven or outcome.block is not None
        if not self._proven and self._hold_back(records, outcome):
            return
        self._held = NO_RECORDS
        if len(outcome.alerts) > MAX_ALERTS_PER_COMMIT:
            for first in range(0, len(records), MAX_ALERTS_PER_COMMIT):
                self._score(records[first : first + MAX_ALERTS_PER_COMMIT])
            return
        offsets, partitions = records.next_offsets(), records.partitions[decoded.rows]
        for partition in offsets:
            self._times.add(partition, decoded.transactions.times[partitions == partition])
        if self._memory_limited and len(records) >= PROOF_RECORDS:
            self._check_memory()
        if self._commit(offsets, outcome):
            self.heartbeat.count(len(records))

    def _hold_back(self, records: Records, outcome: Outcome) -> bool:
        """Failures are not written off while the model itself may be to blame."""
        if len(records) >= PROOF_RECORDS:
            raise TauwatchError(
                f"model {self._scoring.deployment.active.model} could score none of the first {len(records):,} records "
                f"of topic {self._topic}, which stay unread: {outcome.dead[0].cause}. Is it the right bundle for "
                "this topic? `consume --dry-run` shows more, and `model rollback` undoes a deployment"
            )
        if len(records) > len(self._held):
            self._held, self._held_until = records, self._clock.time() + _HOLD_SECONDS
        return self._clock.time() < self._held_until

    def _commit(self, offsets: Offsets, outcome: Outcome) -> bool:
        progress, self._progress = self._progress, None
        if progress is None:
            return False
        advances = {part: Advance(progress.offsets[part], at, self._times[part]) for part, at in offsets.items()}
        if not commit(
            self._store, self._scoring.deployment.revision, self._topic, progress.topic_id, advances, outcome
        ):
            return False
        progress.offsets.update(offsets)
        self._progress = progress
        return True

    def _ours(self, reader: Reader) -> Offsets:
        offsets = self._progress.offsets if self._progress else {}
        return {partition: offset for partition, offset in offsets.items() if partition in reader.assigned}

    def _pass_markers(self, reader: Reader) -> None:
        """Moves on over offsets that hold no record. Even with none, it shows whether Redis still agrees with us."""
        if not self._held:
            positions = reader.positions()
            ours = self._ours(reader).items()
            self._commit({part: max(offset, positions.get(part, 0)) for part, offset in ours}, Outcome())

    def _keep_up(self, reader: Reader) -> None:
        self._check_memory()
        if self._progress and self._kafka.require(self._topic) != (self._progress.topic_id, self._partitions):
            # The clients would take minutes to notice new partitions.
            self._reader = self._progress = None
            reader.close()
            return
        self._pass_markers(reader)
        reader.commit(self._ours(reader))
        self.heartbeat.beat("scoring" if reader.assigned else "no partitions", self._lag())

    def _lag(self) -> int:
        return read_progress(self._store).lag(self._kafka.offsets(self._topic, "latest"))

    def _check_memory(self) -> None:
        memory = self._store.memory()
        self._memory_limited = memory.limit > 0
        if memory.limit and memory.used >= PAUSE_AT_MEMORY_SHARE * memory.limit:
            self.heartbeat.beat("paused: Redis is nearly full", self._lag())
            raise RedisFull(f"Redis is {memory.used / memory.limit:.0%} full, and the monitor needs the rest")
