"""The active monitor's work: it loads the saved state, feeds the monitor and saves, until it loses the lease."""

import logging

import msgspec
import numpy as np
from msgspec.structs import replace

from ...domain import Clock, Deployment, Flag, LedgerBlock
from ...domain.times import MINUTE
from ...monitor import Monitor, MonitorSettings
from ...stream.kafka.base import Broker
from ...stream.names import Topics
from ...stream.redis.checkpoint import Checkpoint
from ...stream.redis.client import Store
from ...stream.redis.deployments import Deployments
from ...stream.redis.history import read_head
from ...stream.redis.label_archive import Archived, archive_end, trim_archive
from ...stream.redis.mappings import stored_mapping
from ...stream.redis.monitor_state import MonitorStore, Superseded
from ...stream.redis.offsets import read_progress
from ...stream.redis.workers import CATCHING_UP, HEARTBEAT_SECONDS, Heartbeat
from ...stream.serde.ledger import unpack_block
from ...util.retry import Every
from ...util.segment import Segment
from .input_checks import note_pause, short_retention
from .label_intake import LabelIntake, NewLabels
from .retention import LedgerRetention
from .watermark import Watermark

log = logging.getLogger(__name__)


class MonitorSession:
    def __init__(
        self,
        kafka: Broker,
        store: Store,
        saved: MonitorStore,
        settings: MonitorSettings,
        skip_gap: bool,
        heartbeat: Heartbeat,
        clock: Clock,
    ) -> None:
        self._kafka, self._store, self._saved, self._clock = kafka, store, saved, clock
        settings = replace(settings, history_since=read_head(store).snapshot.since)
        self._settings, self._heartbeat = settings, heartbeat
        self._deployments = Deployments(store)
        self._topic = stored_mapping(store, "transactions").topic
        self._flags: list[Flag] = []
        self._rewind_state: bytes | None = None
        self._retention_check = Every(10 * MINUTE, clock)
        self.unsaved = True

        blank = Checkpoint(horizon=settings.horizon, bucket_seconds=settings.bucket_seconds)
        checkpoint, state = saved.load() or (blank, None)
        checkpoint.alert_action, checkpoint.auto = settings.alert_action, settings.auto
        self.checkpoint = checkpoint
        self._watermark = Watermark(checkpoint, clock, is_default_topic=self._topic == Topics(store.name).transactions)
        self._restore(Monitor(settings, state))
        self._labels = LabelIntake(kafka, store, checkpoint, skip_gap)

    def catch_up(self) -> bool:
        """Read all that is new, and advance the monitor to the watermark. The order of the reads matters."""
        checkpoint, watermark, before = self.checkpoint, self._watermark, self._position()
        # 1. How far the scorers are. All that they had scored by then is in the ledger.
        progress, ledger_end = read_progress(self._store), self._saved.stream_ends()[0]
        watermark.see_progress(progress)
        self._follow_deployment()
        future = self._read_ledger(ledger_end)
        if self._rewind_if_due():
            self._read_ledger(ledger_end)
        # 2. Labels and progress marks.
        for new in self._labels.read(max(watermark.now, self._monitor.clock or 0)):
            self._add_labels(new)
        watermark.report_future_transactions(future)
        # 3. The topic's ends, which must be read after the time is known. They tell how far the monitor may go.
        topic = self._kafka.describe(self._topic) if progress.topic_id else None
        if topic:
            present, ends = watermark.present(), self._kafka.offsets(self._topic, "latest", topic)
            checkpoint.lag = None  # a save on the way must not pass for a drained one
            if not checkpoint.reading.held:
                self._advance_with_a_way_back(watermark.scored_through(progress, present, ends))
            checkpoint.lag = progress.lag(ends)
        moved = self._position() != before
        self.unsaved |= moved
        if self._flags:
            self.save()
        return moved

    def check_retention(self) -> None:
        """Now and then: how long Kafka keeps transactions, and so how long the archive must keep their labels."""
        kafka, checkpoint = self._kafka, self.checkpoint
        if not self._retention_check.due() or kafka.describe(self._topic) is None:
            return
        before = checkpoint.retention, checkpoint.archive_trim
        checkpoint.retention = short_retention(self._topic, kafka.retention(self._topic), checkpoint.horizon)
        if checkpoint.retention not in ("", before[0]):
            log.warning("%s", checkpoint.retention)
        firsts, ends = kafka.offsets(self._topic, "earliest"), kafka.offsets(self._topic, "latest")
        checkpoint.archive_trim = trim_archive(self._store, checkpoint.archive_trim, firsts, ends)
        self.unsaved |= (checkpoint.retention, checkpoint.archive_trim) != before

    def save(self, moved: Deployment | None = None, backlog: bool = False) -> None:
        """Counting a ``backlog`` ahead of the clock at each save would take more time and memory than processing it."""
        state, snapshot = self._monitor.save(), self._monitor.snapshot(ahead=not backlog)
        checkpoint, segments = self.checkpoint, {segment.name: segment.data for segment in self._monitor.segments}
        checkpoint.horizon, checkpoint.matured_before = self._settings.horizon, self._monitor.matured_before
        checkpoint.segments, archived = list(segments), self._labels.unsaved
        self._saved.save(checkpoint, state, snapshot, self._flags, moved, archived, self._rewind_state, segments)
        for flag in self._flags:
            log.info("%s %s: %s", flag.id, flag.state, flag.message)
        self._flags, self._labels.unsaved, self._rewind_state, self.unsaved = [], Archived(), None, False
        if not checkpoint.rewind:  # going back would need the ledger
            self._retention.release(checkpoint.matured_before, self._watermark.believed_until())
            self._saved.trim(self._retention.released, checkpoint.matured_before, checkpoint.verdicts)

    def close(self) -> None:
        self._labels.close()

    def _restore(self, monitor: Monitor) -> None:
        """Give a monitor back the segments and the blocks that the checkpoint has passed."""
        self._monitor, self._retention = monitor, LedgerRetention()
        self._deployment: Deployment | None = None
        self._follow_deployment()
        self._watermark.restart(monitor.clock or 0.0)
        for name in self.checkpoint.segments:
            monitor.restore_segment(Segment.checked(self._saved.load_segment(name), name))
            self._show_life()
        for page in self._saved.ledger_pages("0-0", self.checkpoint.ledger):
            for entry in page:
                monitor.restore_block(self._noted(entry.id, unpack_block(entry.data)))

    def _position(self) -> object:
        return msgspec.msgpack.encode(self.checkpoint), self._monitor.clock, self._deployment

    def _follow_deployment(self) -> None:
        deployment = self._deployments.latest()
        if deployment is None or (self._deployment and deployment.revision < self._deployment.revision):
            raise Superseded("Redis has gone back to an earlier state")
        if deployment != self._deployment:
            self._deployment = deployment
            self._monitor.use(deployment, self._deployments.models())

    def _read_ledger(self, end: str) -> int:
        """Returns how many of the transactions are dated in the future."""
        checkpoint, future, retried = self.checkpoint, 0, []
        for page in self._saved.ledger_pages(checkpoint.ledger, end):
            for entry in page:
                block = self._noted(entry.id, unpack_block(entry.data))
                self._monitor.add_block(block)
                self._heartbeat.count(len(block))
                self._labels.unsaved.add(block)
                future += self._watermark.see_transactions(block.times, entry.retried, self._monitor.clock or 0)
                if entry.retried:
                    retried.append(block.ids)
                note_pause(checkpoint, checkpoint.ledger, entry.id)
                checkpoint.ledger = entry.id
        if retried:  # their labels may have come long before them, and been given up
            labels = self._labels.archived()
            self._monitor.add_labels(labels[np.isin(labels["id"], np.concatenate(retried))])
        return future

    def _noted(self, entry: str, block: LedgerBlock) -> LedgerBlock:
        self._retention.note(entry, block, self._watermark.believed_until())
        self._show_life()
        return block

    def _show_life(self) -> bool:
        overdue = self._heartbeat.silent_for() > 3 * HEARTBEAT_SECONDS
        if overdue:
            self._heartbeat.beat(CATCHING_UP)
        return overdue

    def _add_labels(self, new: NewLabels) -> None:
        for mark in self._watermark.see_labels(new):
            self._monitor.add_mark(mark)
        self._monitor.add_labels(new.rows)
        self._labels.unsaved.labels.append(new.rows)
        if self._show_life():
            self._saved.renew_lease()

    def _rewind_if_due(self) -> bool:
        """Whether the monitor has gone back, and must read the newest blocks again."""
        if not self._watermark.rewind_is_decided():
            return False
        state, self._rewind_state = self._rewind_state, b""
        if (rewind := self._watermark.end_rewind()) is None:
            return False
        why = "It was raised on a progress mark that was dated too far ahead of the transactions."
        self._restore(self._monitor.rewound(state or self._saved.load_rewind(), why))
        labels = self._labels.archived(rewind.archive)
        self._watermark.redate_verdicts(labels)
        self._monitor.add_labels(labels)
        return True

    def _advance_with_a_way_back(self, watermark: float) -> None:
        if self._watermark.needs_rewind_point(watermark):
            self._advance(self._watermark.now)
            self.save(backlog=True)
            self._watermark.set_rewind_point(archive_end(self._store))
            self._rewind_state = self._monitor.save()
        self._advance(watermark)

    def _advance(self, watermark: float) -> None:
        """A month at a time. A backlog that outlasted the lease would pass between two monitors without end."""
        reach = self._monitor.clock or self._retention.oldest
        while True:
            reach = min(watermark, reach + self._settings.month_seconds)
            sealed_before = self._monitor.sealed_before
            self._advance_and_deploy_moves(reach, watermark)
            # Only now, before more is read: a later entry may hold an old transaction that is in no segment.
            if self._monitor.sealed_before > sealed_before:
                self._retention.release(self._monitor.sealed_before, self._watermark.believed_until())
            if reach == watermark:
                return
            if self._show_life():
                self._saved.renew_lease()
                self.save(backlog=True)

    def _advance_and_deploy_moves(self, reach: float, watermark: float) -> None:
        for event in self._monitor.events_until(reach):
            if isinstance(event, Flag):
                self._flags.append(event)
                continue
            assert self._deployment is not None
            backlog = watermark - (self._monitor.clock or 0) > self._settings.bucket_seconds
            self.save(self._deployment.moved(event, self._clock.time()), backlog)
            log.info("%s", event.reason)
            self._follow_deployment()
