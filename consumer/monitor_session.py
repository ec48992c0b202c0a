"""The active monitor's state between a load from Redis and the next refusal."""

import logging
import math

from msgspec.structs import astuple

from ..domain import Clock, Deployment, Flag, LedgerBlock, Move
from ..domain.label import label_rows
from ..monitor import Monitor, MonitorSettings
from ..stream.deployments import Deployments
from ..stream.feed import stored_feed
from ..stream.label_wire import LabelRecords, read_verdicts
from ..stream.ledger_wire import unpack_block
from ..stream.log import Log
from ..stream.monitor_store import Checkpoint, MonitorStore, Superseded
from ..stream.progress import read_progress
from ..stream.store import Store
from ..stream.workers import HEARTBEAT_SECONDS, Heartbeat
from .label_follower import LabelFollower
from .ledger_stretches import LedgerStretches
from .watermark import Watermark

log = logging.getLogger(__name__)

# A producer may run time on to let its last transactions mature, but not by more.
_MARK_HORIZONS = 3


class MonitorSession:
    def __init__(
        self,
        kafka: Log,
        store: Store,
        saved: MonitorStore,
        settings: MonitorSettings,
        skip_gap: bool,
        heartbeat: Heartbeat,
        clock: Clock,
    ) -> None:
        self._kafka, self._store, self._saved, self._clock = kafka, store, saved, clock
        self._settings, self._heartbeat = settings, heartbeat
        self._deployments = Deployments(store)
        self._topic = stored_feed(store, "transactions").topic
        self._stretches = LedgerStretches()
        self._watermark = Watermark()
        self._flags: list[Flag] = []
        self._deployment: Deployment | None = None
        self._now = 0.0
        self.unsaved = True

        checkpoint, state = saved.load() or (Checkpoint(horizon=settings.horizon), None)
        checkpoint.alert_action, checkpoint.auto = settings.alert_action, settings.auto
        self.checkpoint = checkpoint
        self._monitor = Monitor(settings, state)
        self._follow_deployment()
        self._now = self._monitor.clock or 0.0
        for page in saved.ledger_pages("0-0", checkpoint.ledger):
            for entry, data in page:
                self._monitor.restore_block(self._noted(entry, unpack_block(data)))
        feed = stored_feed(store, "labels")
        self._labels = LabelFollower(kafka, feed, checkpoint.labels_topic_id, checkpoint.labels, skip_gap)

    def catch_up(self) -> bool:
        """Read all that is new, and judge every boundary that is now whole. The order of the reads matters."""
        checkpoint = self.checkpoint
        before = self._position()
        # 1. How far the scorers are. All that they had scored by then is in the ledger.
        progress, ledger_end = read_progress(self._store), self._saved.stream_ends()[0]
        self._now = max([self._now, *progress.times.values()])
        self._follow_deployment()
        self._read_ledger(ledger_end)
        # 2. Labels, and then verdicts: a replay sends a mark only after the verdicts that it covers.
        self._read_labels()
        # 3. A replay says what time it is. Otherwise the transactions do, or a mark that is ahead of them.
        replaying = checkpoint.replay is not None and not checkpoint.replay.done
        now = checkpoint.marked_time if replaying else max(self._now, checkpoint.marked_time)
        if progress.topic_id:
            ends = self._kafka.offsets(self._topic, "latest")
            checkpoint.lag = None  # a save on the way must not pass for a drained one
            self._judge(self._watermark.update(progress, now, ends))
            checkpoint.lag = progress.lag(ends)
        moved = self._position() != before
        self.unsaved |= moved
        if self._flags:
            self.save()
        return moved

    def save(self, moved: Deployment | None = None, backlog: bool = False) -> None:
        """Counting a ``backlog`` ahead of the clock at each save would take more time and memory than judging it."""
        state, snapshot = self._monitor.save(), self._monitor.snapshot(ahead=not backlog)
        self._saved.save(self.checkpoint, state, snapshot, self._flags, moved)
        for flag in self._flags:
            log.info("%s %s: %s", flag.id, flag.state, flag.message)
        self._flags, self.unsaved = [], False
        matured_before = self._monitor.matured_before
        if entry := self._stretches.drop_matured(matured_before, self._believed_until()):
            self._saved.trim(entry, matured_before, self.checkpoint.verdicts)

    def close(self) -> None:
        self._labels.close()

    def _position(self) -> object:
        return astuple(self.checkpoint), self._monitor.clock, self._deployment

    def _follow_deployment(self) -> None:
        deployment = self._deployments.current()
        if self._deployment and deployment.revision < self._deployment.revision:
            raise Superseded("Redis has gone back to an earlier state")
        if deployment != self._deployment:
            self._deployment = deployment
            self._monitor.use(deployment, self._deployments.cards())

    def _read_ledger(self, end: str) -> None:
        for page in self._saved.ledger_pages(self.checkpoint.ledger, end):
            for entry, data in page:
                block = self._noted(entry, unpack_block(data))
                self._monitor.add_block(block)
                self._heartbeat.count(len(block))
            self.checkpoint.ledger = page[-1][0]

    def _noted(self, entry: str, block: LedgerBlock) -> LedgerBlock:
        self._stretches.note(entry, block, self._believed_until())
        self._show_life()
        return block

    def _believed_until(self) -> float:
        """A replay's times are all as it means them, wherever a loop has taken them."""
        if self.checkpoint.replay:
            return math.inf
        return max(self._now, self.checkpoint.marked_time, self._clock.time()) + self._settings.horizon

    def _show_life(self) -> bool:
        overdue = self._heartbeat.silent_for() > 3 * HEARTBEAT_SECONDS
        if overdue:
            self._heartbeat.beat("catching up")
        return overdue

    def _read_labels(self) -> None:
        checkpoint = self.checkpoint
        for found in self._labels.read_to_end():
            self._add(found)
        checkpoint.labels_topic_id, checkpoint.labels = self._labels.topic_id, self._labels.offsets
        for entry, found in read_verdicts(self._store, checkpoint.verdicts, max(self._now, self._monitor.clock or 0)):
            self._add(found)
            checkpoint.verdicts = entry

    def _add(self, found: LabelRecords) -> None:
        checkpoint = self.checkpoint
        if found.labels:
            self._monitor.add_labels(label_rows(found.labels))
        checkpoint.replay = found.replay or checkpoint.replay
        present = max(self._now, self._clock.time(), checkpoint.replay.clock if checkpoint.replay else 0)
        for mark in found.marks:
            if mark.event_time > present + _MARK_HORIZONS * self._settings.horizon:
                found.causes.append("a mark lies far in the future, and would mature everything at once")
                continue
            self._monitor.add_mark(mark)
            checkpoint.marked_time = max(checkpoint.marked_time, mark.event_time)
        if found.causes:
            checkpoint.unreadable_labels += len(found.causes)
            log.warning("Passed over %d labels that cannot be read: %s", len(found.causes), found.causes[0])

    def _judge(self, watermark: float) -> None:
        """A horizon at a time. A backlog that outlasted the lease would pass between two monitors without end."""
        reach = self._monitor.clock or self._stretches.oldest
        while True:
            reach = min(watermark, reach + self._settings.horizon)
            self._advance(reach, watermark)
            if reach == watermark:
                return
            if self._show_life():
                self._saved.renew_lease()
                self.save(backlog=True)

    def _advance(self, reach: float, watermark: float) -> None:
        while True:
            events = self._monitor.advance(reach)
            self._flags += [event for event in events if isinstance(event, Flag)]
            if not events or not isinstance(events[-1], Move):
                return
            assert self._deployment is not None
            backlog = watermark - (self._monitor.clock or 0) > self._settings.step
            self.save(self._deployment.moved(events[-1], self._clock.time()), backlog)
            log.info("%s", events[-1].reason)
            self._follow_deployment()
