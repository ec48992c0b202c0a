"""Builds the `Snapshot` that `status` and the dashboard show. Nothing here changes the monitor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..domain import Deployment, Flag, Snapshot
from ..domain.reports import ADVICE_WAITS, ALL_CLEAR, CurvePoint, DriftReading, LabelStats, Period, ShadowComparison
from ..domain.schema import DEFAULT_HORIZON
from ..domain.times import format_duration
from ..util.chain_ladder import Arrivals
from ..util.text import share, threshold_text
from .aggregates.aggregator import Aggregator
from .cost.counters import Counters
from .cost.prices import Prices
from .cost.shadow import compare
from .cost.totals import CostTotals
from .detectors.base import Detector, EstimateView, Now
from .detectors.label_outage import NO_FEED_YET
from .join.label_join import LabelJoin, Preview
from .rates.estimate import ENOUGH_FRAUDS, ENOUGH_VERDICTS
from .rates.model import RateModel
from .settings import BUCKETS_PER_PERIOD, RECENT_BUCKETS, MonitorSettings

# Shares of the chargebacks past which a note is due.
_LATE, _UNMATCHED = 0.03, 0.1
_STOPPED = (
    "Alerts draw far fewer chargebacks than their scores promise, so they seem to stop the payment, and an alert with "
    "no verdict is not taken for false. If that is so, restart the monitor with `--alert-action decline`. If not, the "
    "model may be failing: give verdicts on a random sample of alerts."
)


@dataclass
class SnapshotBuilder:
    settings: MonitorSettings
    join: LabelJoin
    aggregator: Aggregator
    rates: RateModel
    totals: CostTotals
    detectors: list[Detector[Any]]
    deployment: Deployment
    now: Now
    preview: Preview
    flags: list[Flag]

    def build(self, clock: float | None, taken_before: int, drift: list[DriftReading]) -> Snapshot:
        store, policy, rollup = self.join.store, self.deployment.active.policy, self.totals.rollup
        arrivals, seconds = self.rates.arrivals(), self.settings.bucket_seconds
        estimate, labels = self.rates.peek(), self._label_stats(arrivals)
        tally = estimate and estimate.window.tally
        prices = Prices.of(policy.costs, self.rates.validation, tally, labels.burstiness, labels.matched > 0)
        newest = self._newest_transaction(taken_before)
        if newest is None:
            return Snapshot(revision=self.deployment.revision)
        ahead = self.totals.ahead(self.preview, newest)
        if clock is None or store.state.newest_time is None:
            return Snapshot(
                newest_transaction=newest,
                revision=self.deployment.revision,
                summary=self._too_few_labels(),
                duplicates=self.preview.duplicates,
                overall=prices.performance(ahead),
                labels=LabelStats(matched=labels.matched),
            )

        calendar = self.aggregator.by["calendar"]
        first = int(calendar.traffic(0, store.end).min(initial=store.end - 1))
        names, stored = self.totals.stored(first, arrivals, estimate)

        def period(start: int, end: int, counters: np.ndarray) -> Period:
            return Period(float(start * seconds), float(end * seconds), prices.performance(counters))

        def stored_period(start: int, end: int) -> Period:
            return period(start, end, stored[:, max(start - first, 0) : end - first, 0].sum(axis=1))

        periods = list(map(period, *rollup.spans.T.tolist(), rollup.periods, strict=True))
        for start in calendar.periods(store.end):
            periods.append(stored_period(start, min(start + BUCKETS_PER_PERIOD, store.end)))
        overall, *by_type = stored.sum(axis=1).T
        types = {name: rollup.event_types.get(name, 0) + sums for name, sums in zip(names, by_type, strict=True)}

        points, notes, flags, suspicions = [], self._label_notes(labels), self.flags, []
        view = estimate and EstimateView(estimate, self.rates.state.checks, is_live=False)
        if view and view.can_advise:
            curve = view.curve
            points = list(
                map(
                    CurvePoint,
                    view.estimate.thresholds.tolist(),
                    curve.cost.tolist(),
                    curve.alerts.tolist(),
                    strict=True,
                )
            )
            for detector in self.detectors:
                flags = [detector.shown(flag, self.now, view) for flag in flags]
                suspicions += filter(None, [detector.suspicion(self.now, view)])
        return Snapshot(
            clock=clock,
            newest_transaction=newest,
            revision=self.deployment.revision,
            summary=self._summary(flags, suspicions, view, arrivals),
            suspicions=suspicions,
            notes=notes,
            duplicates=store.state.duplicates + self.preview.duplicates,
            overall=prices.performance(np.maximum(rollup.periods.sum(axis=0) + overall + ahead, 0)),
            recent=stored_period(max(first, store.end - RECENT_BUCKETS), store.end),
            periods=periods,
            event_types={
                name: prices.performance(sums) for name, sums in types.items() if Counters(*sums).transactions
            },
            cost_curve=points,
            drift=drift,
            labels=labels,
            open_flags=flags,
            shadow=self._shadow(arrivals, prices),
        )

    def _newest_transaction(self, taken_before: int) -> float | None:
        """Follows the traffic past the watermark until it pauses for a month. What comes after that is misdated."""
        times, newest = self.preview.new["time"], self.join.store.state.newest_time
        if newest is None and not len(times):
            return None
        newest = float(times.min() if newest is None else newest)
        while len(times) and (near := times <= max(newest, taken_before) + self.settings.month_seconds).any():
            newest, times = max(newest, float(times[near].max())), times[~near]
        return newest

    def _summary(self, flags: list[Flag], suspicions: list[str], view: EstimateView | None, arrivals: Arrivals) -> str:
        """The first of these that holds: something to do, why nothing can be said, a suspicion, or that all is well."""
        checks, threshold = self.rates.state.checks, threshold_text(self.deployment.active.policy.threshold)
        if flags and flags[0].severity != "info":
            return flags[0].message
        if checks.unmatched_share:
            lost, horizon = f"{ADVICE_WAITS}: {share(checks.unmatched_share)} of recent chargebacks", self._too_short()
            if horizon:
                return f"{lost} came after the horizon or name no known transaction. {horizon}"
            return (
                f"{lost} name no known transaction, so the cost shown is too low. Check that both feeds spell ids "
                "alike, and send those chargebacks again."
            )
        if view is None:
            return f"Model {self.now.model} has scored nothing yet, so nothing is known of τ = {threshold}."
        if not view.can_advise:
            return self._too_few_labels(round(view.estimate.window.tally.frauds.sum()))
        if suspicions or flags:
            return suspicions[0] if suspicions else flags[0].message
        if checks.alerts_are_stopped:
            return _STOPPED
        if not arrivals.known:
            return "Warming up: it is not yet known how long chargebacks take, so only a large change would be flagged."
        return f"{ALL_CLEAR}: there is no sign that another threshold would clearly beat τ = {threshold}."

    def _too_few_labels(self, frauds: int = 0) -> str:
        return (
            f"Too few labels to judge the threshold: {frauds} known fraud{'' if frauds == 1 else 's'} so far under "
            f"this model, and it takes {ENOUGH_FRAUDS}, or {ENOUGH_VERDICTS} verdicts."
        )

    def _label_stats(self, arrivals: Arrivals) -> LabelStats:
        state, seconds, shares = self.join.store.state, self.settings.bucket_seconds, arrivals.by_transaction_age()
        return LabelStats(
            matched=state.matched + len(self.preview.matched),
            unmatched=sum(self.join.buffer.unmatched(np.inf, self.preview.matched)),
            late=state.late,
            complete_through=float(self.join.watermark.complete * seconds),
            median_delay=float(np.interp(0.5, shares, np.arange(len(shares))) * seconds) if arrivals.known else None,
            burstiness=self.rates.state.burstiness,
            alerts_are_declined=self.rates.declines,
            arrived_by_age=shares.tolist() if arrivals.usable else [],
        )

    def _too_short(self) -> str:
        """What to say if the horizon leaves chargebacks out."""
        late, horizon = self.join.store.state.late_chargebacks, self.settings.horizon
        if late < max(3, _LATE * (every := late + self.join.store.state.chargebacks)):
            return ""
        longer = DEFAULT_HORIZON if DEFAULT_HORIZON / 8 < horizon < DEFAULT_HORIZON else 2 * horizon
        return (
            f"At least {share(late / every)} of chargebacks came after the horizon of {format_duration(horizon)}, so "
            "the cost shown is too low. Restart the monitor with a longer `--horizon`, such as "
            f"{format_duration(longer)}."
        )

    def _label_notes(self, labels: LabelStats) -> list[str]:
        store, rollup, notes = self.join.store, self.totals.rollup, list(filter(None, [self._too_short()]))
        # A label's transaction may yet come, until the traffic has passed the label. A verdict may be on an old alert.
        passed = (store.state.newest_time or 0) - self.settings.bucket_seconds
        orphans, verdicts = self.join.buffer.unmatched(passed, self.preview.matched)
        orphans += max(verdicts - round(Counters(*rollup.periods.T).alerts.sum()), 0)
        if orphans >= max(3, _UNMATCHED * (orphans + labels.matched)):
            notes.append(
                f"{orphans:,} of {labels.unmatched + labels.matched:,} labels name no known transaction. Either they "
                "are for transactions older than this pipeline or its horizon, or the two feeds spell ids differently."
            )
        if not self.join.watermark.connected:
            notes.append(NO_FEED_YET)
        if rollup.too_old:
            notes.append(
                f"{rollup.too_old:,} transactions were past the horizon when they came: they count in totals only."
            )
        if self.rates.state.checks.alerts_are_stopped:
            notes.append(_STOPPED)
        elif (self.rates.declines or self.deployment.active.policy.declines_all) and not store.labels()[
            "reviewed"
        ].any():
            notes.append(
                "Declined payments bring no chargebacks, so the false alerts among them are a guess from their scores, "
                "and nothing can show that τ is too low. Verdicts on a random sample of alerts would."
            )
        return notes

    def _shadow(self, arrivals: Arrivals, prices: Prices) -> ShadowComparison | None:
        shadow, totals = self.deployment.shadow, self.totals
        if shadow is None or not len(traffic := self.aggregator.by["shadow"].traffic(0, self.join.store.end)):
            return None
        counts = self.aggregator.by["shadow"].histogram(int(traffic[0]), int(traffic[-1]) + 1)
        maturity = totals.maturity(counts, arrivals)
        return compare(shadow.model, counts, maturity, self.rates.validation, prices, self.now.wording)
