"""The order of steps: weigh the labels, cut the traffic into regimes, and estimate each from those before it."""

from itertools import pairwise

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from ...domain import DeployedModel, ModelMetadata
from ...domain.times import DAY
from ...util.chain_ladder import Arrivals
from ..aggregates.aggregator import Aggregator, risk_key
from ..aggregates.grid import BINS, ZONE_OF_BIN, by_zone
from ..aggregates.window import Window
from ..join.label_join import LabelJoin
from ..settings import BUCKETS_PER_PERIOD, RECENT_BUCKETS, MonitorSettings
from ..stats.gaussian import Labels
from .changes import NONE
from .estimate import Estimate
from .evidence import Evidence, weigh_labels
from .feed_checks import FeedChecks
from .history import History
from .regime import NO_ERRORS, Observed, Regime, from_validation, next_regime
from .rhythm import Rhythm
from .timeline import Cut, Timeline
from .validation import Validation

_WORTH_A_LOOK, _LOOK_FURTHER = 0.0, 3.0
"""Log Bayes factors: to try a cut at all, and to look for a second one after it."""
_CERTAIN = 0.998
_SETTLING = 2 * BUCKETS_PER_PERIOD
"""A cut is kept once a change there is that certain and this old."""
_UNDONE, _MOST_CUTS = 0.9, 24
"""A cut is dropped once it is that likely that nothing changed there, or once so many are newer."""
_LONGEST = 40 * BUCKETS_PER_PERIOD
"""A longer regime is cut in two, so that slow drift is followed."""
_REFRESH = 4 * BUCKETS_PER_PERIOD
"""How often the rhythm and the regimes that have ended are estimated again, once the stream is no longer young."""
_YOUNG = 3 * BUCKETS_PER_PERIOD
"""For so long after a change, the estimate is renewed in every bucket."""
_EAGER_BURST, _SURPRISE_BURST = 20, 30
"""Estimates between the ends of periods are limited to one a period, in bursts of so many. Some streams never rest."""
_FEWEST_TRANSACTIONS = 20
_SURPRISE = 3.5
"""In standard errors: how far a bucket must be from the present regime to be looked at before its period ends."""


class RatesState(Struct):
    history: History = field(default_factory=History)
    checks: FeedChecks = field(default_factory=FeedChecks)
    burstiness: float = 1.0
    """The overdispersion of the number of frauds."""
    cuts: list[int] = []
    """The buckets at which regimes began."""
    rhythm: Rhythm | None = None
    ended: list[Regime] = []
    """The regimes before the last cut. They and the rhythm change slowly, and are kept to save time."""
    kept_until: int = 0
    eager_until: int = 0
    early_estimates: int = 0
    """Those between the ends of periods, less one for each period since."""
    count: np.ndarray | None = None
    """The present regime's transactions a day, by bin."""


class RateModel:
    def __init__(self, settings: MonitorSettings, state: RatesState, join: LabelJoin, aggregator: Aggregator) -> None:
        self._settings, self._join, self._aggregator, self.state = settings, join, aggregator, state
        state.checks.alerts_are_stopped &= settings.alert_action != "decline"  # once said, it need not be guessed

    def use(self, old: DeployedModel | None, new: DeployedModel, metadata: ModelMetadata) -> None:
        self._policy, self.validation = new.policy, Validation.of(metadata.reference, new.policy)
        self._usual_rates = from_validation(self.validation, 1.0).rates
        if old is not None and risk_key(old) != risk_key(new):
            self.state.history, self.state.ended, self.state.count = History(), [], None
        if old is not None and old.model != new.model:
            self.state.cuts = []

    @property
    def declines(self) -> bool:
        """Whether alerts stop the payment, as the user has said or the chargebacks have shown."""
        return self._settings.alert_action == "decline" or self.state.checks.alerts_are_stopped

    @property
    def is_paid(self) -> np.ndarray:
        """By side, whether the payment goes through, so that a chargeback can follow."""
        return np.array([True, not self.declines, False])

    def arrivals(self) -> Arrivals:
        """The label delays, with bounds that allow for frauds that come in clusters."""
        return self._join.delays.arrivals(self.state.burstiness)

    def is_due(self, clock: int) -> bool:
        """Once a period is enough, unless the last bucket is unlike the present regime or that regime is young."""
        if clock % BUCKETS_PER_PERIOD == 0:
            return True
        if self._join.store.end != clock or (early := self.state.early_estimates) >= _SURPRISE_BURST:
            return False
        rhythm, count, seconds = self.state.rhythm, self.state.count, self._settings.bucket_seconds
        if (clock < self.state.eager_until and early < _EAGER_BURST) or rhythm is None or count is None:
            return True
        seen = by_zone(self._aggregator.by["risk"].transactions(clock - 1, clock).sum(axis=(0, 2)))
        volume = seen.sum() / (count.sum() * seconds / DAY)
        expected = by_zone(count * seconds / DAY * rhythm.sizes(np.array(clock - 1), volume, seconds))
        variance = rhythm.zone_dispersion * (seen + expected + 1) / 2 + (expected / 10) ** 2
        return bool(((seen - expected) ** 2 > _SURPRISE**2 * variance).any())

    def learn(self, clock: int, is_new: bool) -> Estimate | None:
        """The estimate at the end of a bucket. What it shows is kept. Unless ``is_new``, it is asked again."""
        state, arrivals = self.state, self.arrivals()
        if (window := self._aggregator.window(clock, arrivals)) is None:
            return None
        if self._settings.alert_action != "decline":
            state.checks.check_alerts(window, self.validation, self._usual_rates, arrivals)
        if is_new and clock % BUCKETS_PER_PERIOD == 0 and window.end > clock - BUCKETS_PER_PERIOD:
            self._check_matches(window)
        if is_new:
            state.early_estimates = max(state.early_estimates + (1 if clock % BUCKETS_PER_PERIOD else -1), 0)
        if clock >= state.kept_until:
            state.ended, state.kept_until = [], clock + min(_REFRESH, (clock - window.first) // 6)
        estimate = self._estimate(window, state)
        if estimate.since > clock - _YOUNG:
            state.eager_until = estimate.since + _YOUNG
        return estimate

    def peek(self) -> Estimate | None:
        """The estimate from all that has been taken in. It changes nothing."""
        window = self._aggregator.window(self._join.store.end, self.arrivals())
        return window and self._estimate(window, replace(self.state, ended=[]))

    def forget_before(self, first: int) -> None:
        """Move older buckets into the history. Call it just before the aggregator forgets them."""
        if window := self._aggregator.window(first, self.arrivals()):
            self.state.history.add(window.end - window.first, np.sum(self._weigh(window)[:3], axis=1))

    def _weigh(self, window: Window) -> Evidence:
        return weigh_labels(window, self.state.checks.alerts_are_paid and not self.declines)

    def _estimate(self, window: Window, state: RatesState) -> Estimate:
        evidence, seconds = self._weigh(window), self._settings.bucket_seconds
        if not state.ended or state.rhythm is None:
            state.rhythm = Rhythm.of(window, evidence, self._usual_rates, seconds)
            state.burstiness = state.rhythm.burstiness
        rhythm = state.rhythm
        timeline = Timeline(window.first, evidence, rhythm, seconds)

        # 1. The regimes that have ended.
        if not state.ended:
            starts = [window.first, *(cut for cut in state.cuts if window.first < cut < window.end)]
            regimes = self._before_the_window(window, rhythm)
            for start, end in pairwise(starts):
                _follow(regimes, timeline.observed(start, end))
            state.ended, state.cuts = regimes, [*_cuts_to_keep(regimes, window.first), starts[-1]]

        # 2. The present one, cut where it may have changed.
        regimes = list(state.ended)
        *before, last = _spans(timeline, opening := max(state.cuts[-1], window.first), window.end)
        for observed in before:
            _follow(regimes, observed)
        newest, present = next_regime(regimes, last)
        regimes.append(newest)

        # 3. Keep a cut that is certain.
        for index, regime in enumerate(regimes):
            if opening < regime.start <= window.end - _SETTLING and 1 - regime.kinds[NONE] > _CERTAIN:
                state.cuts, state.ended = [*state.cuts, regime.start], regimes[:index]
                break
        else:
            if window.end - opening > _LONGEST:
                state.cuts, state.ended = [*state.cuts, opening + _LONGEST // 2], []

        state.count = newest.count
        stored = [one for one in regimes if one.end > window.first]
        changes = [one.start for one in stored if one.kinds[NONE] < 0.5]
        volume = timeline.transactions_per_day(max([window.end - RECENT_BUCKETS, *changes]))
        count, dispersion = newest.count * volume / newest.count.sum(), rhythm.label_dispersion[ZONE_OF_BIN]
        parts = self.validation, regimes[0], stored, present, count, dispersion, rhythm.burstiness
        return Estimate(self._policy, window, evidence, *parts)

    def _before_the_window(self, window: Window, rhythm: Rhythm) -> list[Regime]:
        regimes, history = [from_validation(self.validation, window.burstiness)], self.state.history
        count, frauds, maturity = history.sums
        labels = Labels(count, frauds.clip(0, count), maturity, NO_ERRORS, rhythm.label_dispersion[ZONE_OF_BIN])
        days = np.full(BINS, history.buckets * self._settings.bucket_seconds / DAY)
        dispersion = rhythm.count_dispersion
        _follow(regimes, Observed(window.first - round(history.buckets), window.first, days, dispersion, labels))
        return regimes

    def _check_matches(self, window: Window) -> None:
        join = self._join
        # A label's transaction may yet come, until the traffic has passed the label.
        passed = (join.store.state.newest_time or 0) - self._settings.bucket_seconds
        unmatched = join.buffer.unmatched(passed, np.empty(0, np.uint64))[0] + join.store.state.late_chargebacks
        rate = float(self.validation.fraud_rates @ self.is_paid)
        self.state.checks.check_matches(join.store.state.chargebacks, unmatched, window, rate)


def _follow(regimes: list[Regime], observed: Observed) -> None:
    """Add a span's regime, unless it held only a few stray transactions."""
    if observed.labels.transactions.sum() >= _FEWEST_TRANSACTIONS:
        regimes.append(next_regime(regimes, observed)[0])


def _cuts_to_keep(regimes: list[Regime], first: int) -> list[int]:
    """Later labels, or a season that is now known, may show that nothing changed at a cut."""
    cuts = [first]
    for regime in regimes:
        if regime.start > first and (regime.kinds[NONE] < _UNDONE or regime.end - cuts[-1] > _LONGEST // 2):
            cuts.append(regime.start)
    return cuts[1:][-_MOST_CUTS:]


def _spans(timeline: Timeline, start: int, end: int) -> list[Observed]:
    """The traffic from a bucket on, cut at the likeliest start of a change, and then at the likeliest end of that."""
    cuts = [Cut(start, np.inf, BUCKETS_PER_PERIOD)]
    for needed, passing in ((_WORTH_A_LOOK, True), (-np.inf, False)):
        cut = timeline.likeliest_cut(cuts[-1].bucket, passing) if cuts[-1].log_bayes_factor > _LOOK_FURTHER else None
        if cut is None or cut.log_bayes_factor <= needed:
            break
        cuts.append(cut)
    ends = [*(cut.bucket for cut in cuts[1:]), end]
    return [timeline.observed(cut.bucket, end, cut.uncertainty) for cut, end in zip(cuts, ends, strict=True)]
