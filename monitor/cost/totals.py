"""Tables of `Counters` for all transactions: the matured ones, the stored ones, and those past the watermark."""

import numpy as np

from ...domain import Schema
from ...util.chain_ladder import Arrivals, Shares
from ..aggregates.aggregator import Aggregator
from ..aggregates.histograms import DECLINED, BinCounts, Histogram, by_quarter_hour, in_one_bin, split_by_event_type
from ..join.columns import Columns, pick
from ..join.label_join import LabelJoin, Preview
from ..join.store import StoreState, TransactionStore
from ..rates.estimate import Estimate
from ..rates.model import RateModel
from ..settings import BUCKETS_PER_PERIOD, MonitorSettings
from .counters import Counters, booked
from .due import Due, Maturity, counters, due_by_own_labels, due_by_regime, shared_out
from .rollup import Rollup


class CostTotals:
    def __init__(
        self, settings: MonitorSettings, rollup: Rollup, join: LabelJoin, aggregator: Aggregator, rates: RateModel
    ) -> None:
        self._settings, self._join, self._aggregator, self._rates = settings, join, aggregator, rates
        self.rollup = rollup

    def use(self, schema: Schema) -> None:
        self._schema = schema

    def maturity(self, histogram: Histogram, arrivals: Arrivals) -> Maturity:
        watermark, buckets = self._join.watermark, histogram.first + np.arange(len(histogram.transactions))
        shares, closed = arrivals.at(watermark.complete - buckets), buckets < watermark.matured_before
        return Maturity(shares, closed, self._rates.is_paid, self._rates.state.burstiness)

    def stored(self, first: int, arrivals: Arrivals, estimate: Estimate | None) -> tuple[list[str], np.ndarray]:
        """The event types, and counters by bucket from ``first`` on: of all transactions, and then of each type."""
        end, by = self._join.store.end, self._aggregator.by
        names, by_type = self._by_event_type(by["calendar"], first, end)
        by_risk, maturity = by["risk"].histogram(first, end), self.maturity(by_type, arrivals)
        # An earlier model's scores are not kept by bin, and this one's rates say nothing of them.
        tables = zip(by_type[1:], by_risk[1:], strict=True)
        others = Histogram(first, *(every[..., :1, :] - own.sum(axis=-2, keepdims=True) for every, own in tables))
        due = np.zeros((2, *others.transactions.shape))
        if others.transactions.any():
            due += due_by_own_labels(others, maturity, self._guess(others))
        if estimate is not None:
            due += due_by_regime(by_risk, maturity, estimate)
        return names, counters(by_type, maturity, shared_out(Due(due[0], due[1]), by_type, maturity))

    def ahead(self, preview: Preview, live_until: float) -> np.ndarray:
        """What lies past the watermark adds this. No labels are expected of transactions after ``live_until``."""
        new, live = preview.new, preview.new["time"] <= live_until
        is_new = preview.is_new & (preview.after["time"] <= live_until)
        histogram, far = in_one_bin(new["action"][live], pick(preview.after, is_new)), new["action"][~live]
        # Infinite overdispersion gives their labels no weight as evidence, which leaves the rates of validation.
        unripe = Maturity(Shares(*np.zeros((3, 1))), np.zeros(1, np.bool_), self._rates.is_paid, np.inf)
        total = self._by_own_labels(histogram, unripe).ravel()
        total += Counters(transactions=len(far), alerts=np.count_nonzero(far), maturity=len(far)).table()

        # Of the stored transactions, only the labels change. A first label was already expected, so it is due no more.
        def shown(labelled: Columns) -> np.ndarray:
            return booked(in_one_bin(np.zeros(0, np.uint8), labelled)).table().ravel()

        first = Counters(*shown(pick(preview.after, ~is_new & np.isin(preview.after["id"], preview.matched))))
        total -= Counters(caught_due=first.caught, false_due=first.false_alerts, missed_due=first.missed).table()
        return total + shown(pick(preview.after, ~is_new)) - shown(preview.before)

    def roll_up(self, end: int) -> None:
        """Add the stored periods before a bucket to the rollup."""
        if not self._settings.keep_totals:
            return
        counts = self._aggregator.by["calendar"]
        if not (self._rates.declines or counts.transactions(self._join.store.state.first, end)[..., DECLINED].any()):
            self._roll_up(counts, end)
        elif starts := counts.periods(end):
            # No label ever settles a declined payment, so its present estimate is kept.
            names, table = self.stored(starts[0], self._rates.arrivals(), self._rates.peek())
            for start in starts:
                self.rollup.add(start, names, table[:, start - starts[0] :][:, :BUCKETS_PER_PERIOD])

    def roll_up_too_old(self, rows: Columns, labels: Columns) -> Columns:
        """Join rows that are older than the store in a scratch store, and roll them up. Returns the other labels."""
        settings, store = self._settings, self._join.store
        known = store.remembers(rows["id"])
        store.state.duplicates += int(np.count_nonzero(known))
        rows = pick(rows, ~known)
        self.rollup.too_old += len(rows["id"])
        length = settings.horizon_buckets // BUCKETS_PER_PERIOD * BUCKETS_PER_PERIOD or BUCKETS_PER_PERIOD
        segments = rows["time"] // (length * settings.bucket_seconds)
        for segment in np.unique(segments).tolist():
            scratch = TransactionStore(settings, StoreState(first=segment * length))
            scratch.add(pick(rows, segments == segment))
            labels = scratch.join(labels, 0)
            if settings.keep_totals:
                counts = BinCounts("calendar", by_quarter_hour(settings.bucket_seconds), scratch, settings)
                self._roll_up(counts, (segment + 1) * length)
            store.state.duplicates += scratch.state.duplicates
            store.state.matched += scratch.state.matched
        return labels

    def _roll_up(self, counts: BinCounts, end: int) -> None:
        arrivals = self._rates.arrivals()
        for start in counts.periods(end):
            names, by_type = self._by_event_type(counts, start, start + BUCKETS_PER_PERIOD)
            self.rollup.add(start, names, self._by_own_labels(by_type, self.maturity(by_type, arrivals)))

    def _by_own_labels(self, histogram: Histogram, maturity: Maturity) -> np.ndarray:
        return counters(histogram, maturity, due_by_own_labels(histogram, maturity, self._guess(histogram)))

    def _guess(self, histogram: Histogram) -> np.ndarray:
        """Fraud rates by bin and side. More alerts than in validation are taken to bring no more frauds."""
        validation, counts = self._rates.validation, histogram.transactions.sum(axis=0)
        (missed, *caught), (_, reviewed, declined) = validation.fraud_rates, counts.T
        for_review = sum(caught) * counts.sum(axis=1) - validation.declined_rate * declined
        for_review = np.clip(for_review / np.maximum(reviewed, 1), 1e-3, 0.9)
        return np.stack(np.broadcast_arrays(missed, for_review, validation.declined_rate), axis=-1)

    def _by_event_type(self, counts: BinCounts, first: int, end: int) -> tuple[list[str], Histogram]:
        return split_by_event_type(counts.histogram(first, end), self._schema, self._settings)
