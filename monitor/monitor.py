"""The monitor's clock and its order of steps. It is a pure function of its events and the deployment."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..domain import Deployment, Flag, LedgerBlock, ModelMetadata, ProgressMark, Snapshot, ThresholdChange
from ..domain.times import HOUR, LATEST_TIME
from ..util.segment import Segment
from .aggregates.aggregator import Aggregator
from .aggregates.hourly import HourlyCounts
from .cost.totals import CostTotals
from .detectors.base import BucketView, EstimateView, Now
from .detectors.registry import all_detectors
from .join.columns import pick
from .join.label_join import LabelJoin
from .join.precedence import label_columns
from .join.reorder_buffer import NO_ROWS, ReorderBuffer
from .rates.model import RateModel
from .settings import BUCKETS_PER_PERIOD, MonitorSettings
from .snapshot import SnapshotBuilder
from .state import State, decode, encode
from .wording import Wording


class Monitor:
    """Joins labels to scored transactions, estimates the cost, and says when to move the threshold or retrain.

    Events may be added in any order and far ahead of the clock. Each bucket is closed once, on what was known at its
    end, so the flags do not depend on batching, on the steps of the watermark, or on restarts.
    """

    def __init__(self, settings: MonitorSettings, saved: bytes | None = None) -> None:
        """The horizon may differ from the one that ``saved`` was made with. What has matured stays so."""
        self._state = state = State.blank(settings) if saved is None else decode(saved)
        self._settings = settings = replace(settings, bucket_length=state.bucket_seconds)
        self._bucket_seconds = state.bucket_seconds
        self._hours = HourlyCounts()
        self._buffer = ReorderBuffer(
            settings.bucket_seconds, state.sources, self._hours.add if settings.drift else None
        )
        self._join = LabelJoin(settings, state.join)
        self._aggregator = Aggregator(settings, self._join, self._buffer.sources)
        self._rates = RateModel(settings, state.rates, self._join, self._aggregator)
        self._totals = CostTotals(settings, state.rollup, self._join, self._aggregator, self._rates)
        self._detectors = all_detectors(settings, state.flags, state.detectors)
        self._restoring = saved is not None
        self._event_watermark, self._sealed_through = 0.0, 0
        self._evaluate_again = False

    @property
    def clock(self) -> float | None:
        """The end of the last bucket that was closed."""
        return None if self._state.clock is None else float(self._state.clock * self._bucket_seconds)

    @property
    def matured_before(self) -> float:
        """Older transactions are in the saved totals, and need not be restored."""
        return float(max(self._join.store.live_from, 0))

    @property
    def segments(self) -> list[Segment]:
        """To be kept with a saved state, in place of the blocks that they cover. They never change."""
        return self._join.store.sealed.segments

    @property
    def sealed_before(self) -> float:
        """When this last grew, every older transaction that had been added was in `segments`, or had matured."""
        # Drift counts an hour from its blocks, so those must stay until it is over.
        return float(self._sealed_through * self._bucket_seconds // HOUR * HOUR)

    def use(self, deployment: Deployment, models: Mapping[str, ModelMetadata]) -> None:
        """Say what the pipeline runs: before the first block, and on each change."""
        old, new, metadata = self._state.deployed, deployment.active, models[deployment.active.model]
        schema = replace(metadata.schema, timezone=self._settings.timezone or metadata.schema.timezone)
        self._state.deployed, self._deployment = new, deployment
        self._wording = Wording(schema, self._settings.horizon, new.policy.costs)
        self._hours.use(models)
        self._aggregator.use(deployment)
        self._rates.use(old, new, metadata)
        self._totals.use(schema)
        for detector in self._detectors:
            detector.on_deploy(self._now(), old, new, metadata)
        if old is not None and old != new:
            repriced = (old.policy.costs, old.policy.limits) != (new.policy.costs, new.policy.limits)
            # A move that the monitor advised needs no second opinion, but a person's own choice gets one at once.
            is_by_hand = deployment.action in ("set", "rollback", "rollback_model")
            self._evaluate_again = repriced or is_by_hand or self._join.is_idle

    def add_block(self, block: LedgerBlock) -> None:
        self._finish_restoring()
        self._buffer.add(block)

    def restore_segment(self, segment: Segment) -> None:
        """Give back one of the `segments` of the saved state. They come before the blocks, which may overlap them."""
        for rows in self._join.store.restore_segment(segment):
            self._aggregator.add(rows)

    def restore_block(self, block: LedgerBlock) -> None:
        """Give back a block that was added before the state was saved. All of them come before any other call."""
        self._buffer.add(block)
        if self._buffer.has_sorted_rows():
            self._restore_rows()

    def add_labels(self, rows: NDArray[np.void]) -> None:
        if len(rows):
            self._join.buffer.fresh.append(label_columns(rows))

    def add_mark(self, mark: ProgressMark) -> None:
        self._join.watermark.add_mark(mark)

    def events_until(self, watermark: float) -> Iterator[Flag | ThresholdChange]:
        """`advance` all the way. After a `ThresholdChange`, deploy it and call `use` before taking the next event."""
        while events := self.advance(watermark):
            yield from events

    def advance(self, watermark: float) -> list[Flag | ThresholdChange]:
        """Close the buckets up to a time before which every event has been added.

        A `ThresholdChange` comes last and stops the clock: deploy it, call `use`, and advance again.
        """
        self._finish_restoring()
        state, watermark = self._state, min(watermark, LATEST_TIME + 2 * self._settings.horizon)
        if state.clock is None:
            first = self._buffer.first_bucket()
            if first is None or first * self._bucket_seconds > watermark:
                return []
            state.clock = first
            self._join.start(first)
        if self._evaluate_again and not self._join.watermark.stale:
            self._evaluate_again = False
            self._evaluate(self._now(), is_new=False)
        last = int(watermark // self._bucket_seconds)
        while state.clock < last:
            state.clock = min(self._next_event(state.clock), last) if self._join.is_idle else state.clock + 1
            if move := self._close_bucket(self._now()):
                self._event_watermark = state.clock * self._bucket_seconds - 1
                return [*state.flags.drain(), move]
        self._event_watermark = max(self._event_watermark, watermark)
        return [*state.flags.drain()]

    def snapshot(self, ahead: bool = True) -> Snapshot:
        """Everything known up to the watermark. With ``ahead``, the totals also hold the transactions beyond it."""
        self._catch_up()
        state = self._state
        preview = self._join.preview(self._buffer.peek() if ahead else NO_ROWS, state.clock or 0)
        parts = self._join, self._aggregator, self._rates, self._totals, self._detectors, self._deployment
        builder = SnapshotBuilder(self._settings, *parts, self._now(), preview, state.flags.by_urgency())
        return builder.build(self.clock, state.taken_before, state.detectors.drift.readings(self._wording.schema))

    def save(self) -> bytes:
        self._catch_up()
        return encode(replace(self._state, join=self._join.to_save()))

    def rewound(self, saved: bytes, why: str) -> Monitor:
        """A monitor at an earlier saved state, to be restored like any other. Flags raised since then are cleared."""
        earlier = Monitor(self._settings, saved)
        earlier._state.flags.take_over(self._state.flags, self.clock or 0.0, why)
        return earlier

    def _close_bucket(self, now: Now) -> ThresholdChange | None:
        join, overdispersion = self._join, self._state.rates.burstiness
        # 1. Join the bucket's transactions and labels, and count them.
        self._take(int(now.time), now.time)
        was_idle = join.is_idle
        # 2. Learn how complete the labels are, and how late they come.
        join.close_bucket(now.bucket, overdispersion)
        # 3. Roll up what has matured, and pack the transactions of a period that has ended.
        self._roll_up(join.store.end)
        if now.bucket % BUCKETS_PER_PERIOD == 0:
            join.store.seal()
            self._sealed_through = now.bucket
        # 4. Run the detectors on what needs no labels.
        hours = self._hours.take(now.time - self._bucket_seconds, now.time, now.model)
        view = BucketView(hours, join.watermark, overdispersion, was_idle)
        for detector in self._detectors:
            detector.on_bucket(now, view)
        # 5. Estimate the fraud rates, and run the detectors on those.
        if was_idle or join.watermark.stale or not self._rates.is_due(now.bucket):
            return None
        return self._evaluate(now, is_new=True)

    def _take(self, before: int, labels_through: float) -> None:
        """Take the transactions and labels up to a time out of their buffers."""
        join, store = self._join, self._join.store
        self._state.taken_before = before = max(self._state.taken_before, before)
        rows, labels = self._buffer.take(before), join.buffer.take(labels_through)
        if rows is not None:
            # 1. Make room for the newest rows.
            oldest, newest = int(rows["time"].min()), max(int(rows["time"].max()), store.state.newest_time or 0)
            self._roll_up(newest // self._bucket_seconds + 1)
            store.state.newest_time = newest
            # 2. Rows that are older than the store go straight into the totals.
            if oldest < store.live_from:
                too_old = rows["time"] < store.live_from
                rows, labels = pick(rows, ~too_old), self._totals.roll_up_too_old(pick(rows, too_old), labels)
            # 3. Store the others, and count those that are no duplicates.
            self._aggregator.add(store.add(rows))
            if oldest < join.watermark.open_from * self._bucket_seconds:
                labels = join.match_latecomers(rows["id"], labels)
        # 4. Join the labels.
        join.match(labels)

    def _roll_up(self, end: int) -> None:
        if (first := self._join.first_needed(end)) > self._join.store.state.first:
            self._totals.roll_up(first)
            self._rates.forget_before(first)
            self._aggregator.forget_before(first)
            self._join.store.forget_before(first)

    def _evaluate(self, now: Now, is_new: bool) -> ThresholdChange | None:
        if (estimate := self._rates.learn(now.bucket, is_new)) is None:
            return None
        # With no traffic, a move would change nothing.
        is_live = is_new and estimate.window.end > now.bucket - BUCKETS_PER_PERIOD
        view = EstimateView(estimate, self._state.rates.checks, is_live)
        moves = [detector.on_estimate(now, view) for detector in self._detectors]
        return next(filter(None, moves), None)

    def _now(self) -> Now:
        return Now(self._state.clock or 0, self.clock or 0.0, self._deployment.active.model, self._wording)

    def _next_event(self, clock: int) -> int:
        """Skips idle time, up to the bucket end just before the one that takes in the next event."""
        bucket, marks = self._buffer.first_bucket(), self._join.watermark.marks
        times = (self._join.buffer.next_time(), marks[0][0] if marks else None)
        due = [int(time // self._bucket_seconds) for time in times if time is not None]
        return max(clock + 1, min(due if bucket is None else [*due, bucket], default=2**62) - 1)

    def _catch_up(self) -> None:
        """Take in what lies between the clock and the watermark. Closing the next bucket would do the same."""
        self._finish_restoring()
        if self._state.clock is not None:
            self._take(math.floor(self._event_watermark) + 1, self._event_watermark)

    def _restore_rows(self) -> None:
        if (rows := self._buffer.take(self._state.taken_before)) is not None:
            self._aggregator.add(self._join.store.restore(rows))

    def _finish_restoring(self) -> None:
        if self._restoring:
            self._restoring = False
            self._restore_rows()
            self._join.store.restore_labels()
