"""Reads the labels and verdicts that have come since a checkpoint, and counts those that are unreadable or missed."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...domain import ProgressMark
from ...domain.labels import label_rows
from ...domain.times import DAY
from ...stream.kafka.base import Broker, Closing, Records
from ...stream.names import Topics
from ...stream.redis.alerts.verdicts import read_verdicts
from ...stream.redis.checkpoint import Checkpoint, LabelReading
from ...stream.redis.client import Store
from ...stream.redis.deployments import Deployments
from ...stream.redis.label_archive import Archived, read_archive
from ...stream.redis.mappings import stored_mapping
from ...stream.redis.monitor_state import read_label_skip
from ...stream.serde.labels import LabelDecoder, LabelRecords, ReplayProgress
from ...stream.serde.mapping import TopicMapping
from ..label_follower import LabelFollower
from .label_backfill import backfill

log = logging.getLogger(__name__)

_MAPPINGS_KEPT = 8
# The clock waits once about 5 of the last 200 labels were unreadable, or in a new feed most of them.
_RECENT_LABELS = 200
_TOO_MANY = 4.5
_FIRST_RECORDS = 100


class NewLabels(NamedTuple):
    rows: NDArray[np.void]
    marks: list[ProgressMark]
    replay: ReplayProgress | None


class LabelIntake(Closing):
    """Moves the checkpoint's cursors on as it reads. The monitor saves the result, and `export` throws it away."""

    def __init__(self, kafka: Broker, store: Store, checkpoint: Checkpoint, skip_gap: bool) -> None:
        self._kafka, self._store, self._checkpoint, self._skip_gap = kafka, store, checkpoint, skip_gap
        schema = Deployments(store).schema()
        self._has_calendar = schema is not None and schema.has_calendar
        self._timezone = schema.timezone if schema else "UTC"
        self._follower: LabelFollower | None = None
        self._known = np.empty(0, np.uint64)
        self.unsaved = Archived()
        """For the archive, with the next save."""

    def read(self, now: float) -> Iterator[NewLabels]:
        """The topic and then the verdicts, since a replay sends a mark only after the verdicts that it covers.

        The caller adds to ``unsaved`` what it takes. A verdict with no time became known ``now``.
        """
        checkpoint, follower = self._checkpoint, self._follow(stored_mapping(self._store, "labels").canonical(), now)
        self._give_up_if_asked()
        for records in follower.read_to_end():
            found = self._decode(records)
            rows = label_rows(found.labels)
            prints, known = _fingerprints(rows), self._known
            is_new = known.searchsorted(prints) == known.searchsorted(prints, side="right")
            yield NewLabels(rows[is_new], found.marks, found.replay)
        self._known = self._known[:0].copy()
        checkpoint.labels_topic_id, checkpoint.labels = follower.topic_id, follower.offsets
        if follower.missed_records:
            follower.missed_records = False
            self._note_missed(np.inf)
        for entry, found in read_verdicts(self._store, checkpoint.verdicts, now):
            if found.causes:
                checkpoint.unreadable_labels += len(found.causes)
                log.warning("Passed over %d verdicts: %s", len(found.causes), next(iter(found.causes.values())))
            yield NewLabels(label_rows(found.labels), [], None)
            checkpoint.verdicts = entry

    def archived(self, after: str = "0-0") -> NDArray[np.void]:
        """The labels read since an entry of the archive, saved or not."""
        return np.concatenate([read_archive(self._store, after).label_rows(), self.unsaved.label_rows()])

    def close(self) -> None:
        if self._follower:
            self._follower.close()
        self._follower = None

    def _follow(self, mapping: TopicMapping, now: float) -> LabelFollower:
        checkpoint, mappings = self._checkpoint, self._checkpoint.reading.mappings
        if self._follower and mappings[0] == mapping:
            return self._follower
        self.close()
        earlier = [other for other in mappings if other != mapping and other.topic == mapping.topic]
        checkpoint.reading.mappings = [mapping, *earlier][:_MAPPINGS_KEPT]
        # `labels import` and `replay` write to the pipeline's own topic, whatever its mapping.
        ours = [TopicMapping(mapping.topic)] if mapping.topic == Topics(self._store.name).labels else []
        tried = checkpoint.reading.mappings + [other for other in ours if other not in (mapping, *earlier)]
        self._decoder = LabelDecoder(*tried, has_calendar=self._has_calendar, timezone=self._timezone)
        if not mappings:
            if backfill(self.unsaved, self._kafka, self._store, checkpoint, self._decode, now):
                self._note_missed(now - checkpoint.horizon)  # the saved state held the labels of later transactions
        elif mappings[0] != mapping and checkpoint.labels:
            self._rewind(mapping.topic)
        self._follower = LabelFollower(
            self._kafka, mapping.topic, checkpoint.labels_topic_id, checkpoint.labels, self._skip_gap
        )
        self._skip_gap = False
        return self._follower

    def _rewind(self, topic: str) -> None:
        """Under a new mapping the whole topic is read again. What is in the archive is not passed on twice."""
        checkpoint, before = self._checkpoint, self._checkpoint.reading
        firsts = self._kafka.offsets(topic, "earliest")
        log.info("Reading topic %s again, under its new mapping", topic)
        checkpoint.labels = {part: min(offset, firsts.get(part, 0)) for part, offset in checkpoint.labels.items()}
        checkpoint.unreadable_labels -= before.unreadable
        checkpoint.reading = reading = _forgiven(before)
        self._known = np.sort(_fingerprints(self.archived()))
        deleted = {part: offset for part, offset in before.first_unreadable.items() if offset < firsts.get(part, 0)}
        if before.held and deleted:
            reading.first_unreadable = deleted  # so that another change of mapping does not end the wait
            reading.held, reading.cause = True, "Kafka deleted them before the mapping was mended"
            self._note_missed(np.inf)

    def _give_up_if_asked(self) -> None:
        reading = self._checkpoint.reading
        if (request := read_label_skip(self._store)) != reading.skip_request:
            self._checkpoint.reading = _forgiven(reading)
            self._checkpoint.reading.skip_request = request
            self._checkpoint.reading.skipped_before = dict(self._checkpoint.labels)

    def _decode(self, records: Records) -> LabelRecords:
        found, reading, passed = self._decoder.decode(records.values), self._checkpoint.reading, 0
        per_record, was_held = len(found.labels) / max(len(records) - len(found.causes), 1), reading.held
        for row, cause in found.causes.items():
            partition, offset = int(records.partitions[row]), int(records.offsets[row])
            if offset < reading.skipped_before.get(partition, 0):
                continue
            _count(reading, (row - passed) * per_record, unreadable=1)
            passed = row + 1
            if not reading.unreadable:
                log.warning("A label cannot be read, at offset %d of partition %d: %s", offset, partition, cause)
            reading.first_unreadable.setdefault(partition, offset)
            reading.cause = cause
            reading.unreadable += 1
            self._checkpoint.unreadable_labels += 1
            reading.held |= reading.recent_unreadable >= min(_TOO_MANY, max(1.5, reading.recent / 2))
        _count(reading, (len(records) - passed) * per_record, unreadable=0)
        if reading.held and not was_held:
            log.warning("Cost and advice wait, since many labels cannot be read: %s", reading.cause)
        return found

    def _note_missed(self, at_most: float) -> None:
        """Labels have left the topic unread. They were older than those that it still has."""
        kafka, reading = self._kafka, self._checkpoint.reading
        topic = reading.mappings[0].topic
        firsts, ends = kafka.offsets(topic, "earliest"), kafka.offsets(topic, "latest")
        ends = {partition: min(end, firsts[partition] + _FIRST_RECORDS) for partition, end in ends.items()}
        oldest = [at_most, self._store.time() - DAY]
        for records in kafka.read(topic, firsts, ends):
            found = self._decoder.decode(records.values)
            oldest += [known.event_time for known in (*found.labels, *found.marks)]
        reading.whole_from = max(reading.whole_from, min(oldest))


def _fingerprints(rows: NDArray[np.void]) -> NDArray[np.uint64]:
    """Ids are hashes already, so adding the rest tells labels apart."""
    kinds = (rows["is_fraud"] + 2 * rows["is_chargeback"]).astype(np.uint64)
    return rows["id"] + (rows["time"].astype(np.float64).view(np.uint64) << np.uint64(2) | kinds)


def _count(reading: LabelReading, readable: float, unreadable: int) -> None:
    """Add records to the recent counts, in which older ones weigh less."""
    kept = (1 - 1 / _RECENT_LABELS) ** readable
    reading.recent = reading.recent * kept + _RECENT_LABELS * (1 - kept) + unreadable
    reading.recent_unreadable = reading.recent_unreadable * kept + unreadable


def _forgiven(reading: LabelReading) -> LabelReading:
    """The same reading, with its unreadable records forgotten."""
    return LabelReading(
        mappings=reading.mappings,
        skip_request=reading.skip_request,
        skipped_before=reading.skipped_before,
        whole_from=reading.whole_from,
    )
