"""The `drift` flag: scores, the alert rate or features have moved. It needs no labels, and says nothing of cost.

Each hour is compared with what is usual for that hour of a working day, or of a day off, so ordinary nights and
weekends cancel out. The distances, less what chance explains, go to the Page-Hinkley test.
"""

import math
from functools import lru_cache

import numpy as np
from msgspec import Struct, field

from ...domain import DeployedModel, ModelMetadata, Schema
from ...domain.calendar import event_types, hour_of_day
from ...domain.ledger import FEATURE_BINS
from ...domain.reports import DriftReading
from ...domain.times import DAY, HOUR
from ...util.jit import compiled
from ...util.text import listed
from ..aggregates.hourly import ALERT_RATE, FIRST_FEATURE
from ..stats.histogram_shift import stability_index, tail_ratio
from ..stats.page_hinkley import has_risen
from .base import BucketView, Detector, Now

# What raises the flag: a population stability index for a feature, and a ratio for the share of high scores or alerts.
_FEATURE_SHIFT, _RATIO_SHIFT = 0.1, math.log(1.5)
_ALERT_RATIOS, _ALERT_EVIDENCE = np.array([2.2, 1 / 2.2]), 9.0
"""The changes of the alert rate that a CUSUM test looks for, and the log likelihood ratio that it needs."""
_ROWS_PER_READING = 1000
_READINGS = 24
_CALM_READINGS = 6
_FADING = 0.95
"""Per visit to an hour of the day, so that what is usual follows a slow trend."""
_WEEK_HOURS = 7 * 24
_LASTING_HOURS = 2 * _WEEK_HOURS
"""A drift that lasts this long is the new usual."""
_WARM_UP = 30 * DAY
"""Until the history of cards is this old, its growth moves the scores."""


def _no_signals() -> np.ndarray:
    return np.empty((1, 0))


class DriftState(Struct):
    """A signal is the score, the alert rate or a feature. While the detector is off there are none."""

    usual: np.ndarray = field(default_factory=_no_signals)
    """Counts by season, signal and bin."""
    usual_before: np.ndarray | None = None
    """As it was at the last reading, so that hours which then read as unusual can be taken out again."""
    gathered: np.ndarray = field(default_factory=_no_signals)
    """Since the last reading, by signal and bin: the counts seen, those expected, and the latter's variance."""
    shifts: np.ndarray = field(default_factory=_no_signals)
    """The latest readings by signal, oldest first, in multiples of what raises the flag."""
    drifting: np.ndarray = field(default_factory=_no_signals)
    hours_adrift: np.ndarray = field(default_factory=_no_signals)
    alert_evidence: np.ndarray = field(default_factory=lambda: np.zeros(len(_ALERT_RATIOS)))
    """The CUSUM statistics for each of `_ALERT_RATIOS`."""
    history_since: float = math.inf
    """When a model with history first scored."""

    def reset(self, signals: int) -> None:
        self.usual = np.zeros((48, signals, FEATURE_BINS), np.float32)
        self.gathered, self.shifts = np.zeros((3, signals, FEATURE_BINS)), np.zeros((_READINGS, signals))
        self.usual_before = None
        self.drifting, self.hours_adrift = np.zeros(signals, np.bool_), np.zeros(signals)
        self.alert_evidence[:] = 0

    def forget(self, signals: np.ndarray | int) -> None:
        """Learn anew what is usual for some signals."""
        self.usual[:, signals] = self.gathered[:, signals] = self.shifts[:, signals] = self.drifting[signals] = 0
        self.usual_before = None
        self.alert_evidence[:] = 0

    def readings(self, schema: Schema) -> list[DriftReading]:
        shifts = self.shifts[-3:].mean(axis=0).tolist()
        readings = map(
            DriftReading, ("score", "alert rate", *schema.inputs), shifts, self.drifting.tolist(), strict=False
        )
        return sorted(readings, key=lambda reading: -reading.shift)

    def observe(self, season: int, counts: np.ndarray) -> None:
        """Take in one hour."""
        _gather(*self.gathered, self.usual[season], counts, self.drifting)
        self.hours_adrift = (self.hours_adrift + 1) * self.drifting
        if (lasting := self.hours_adrift >= _LASTING_HOURS).any():
            self.forget(lasting)

    def read(self, overdispersion: float) -> None:
        """Take a reading, if enough has been gathered for one."""
        seen, expected, variance = self.gathered
        if seen.sum(axis=1).max() < _ROWS_PER_READING:
            return
        self.shifts[:-1] = self.shifts[1:]
        for signal in range(len(self.drifting)):
            counts = seen[signal], expected[signal], variance[signal]
            if signal < FIRST_FEATURE:
                self.shifts[-1, signal] = tail_ratio(*counts, float(overdispersion)) / _RATIO_SHIFT
            else:
                self.shifts[-1, signal] = stability_index(*counts) / _FEATURE_SHIFT
        # One reading of a small stream holds too few alerts to show even a doubling, so their evidence adds up.
        found, due = seen[ALERT_RATE, 1], expected[ALERT_RATE, 1]
        logs = (found * np.log(_ALERT_RATIOS) - (_ALERT_RATIOS - 1) * due) / overdispersion
        self.alert_evidence = np.clip(self.alert_evidence + logs, 0, 1.5 * _ALERT_EVIDENCE)
        if self.alert_evidence.max() > _ALERT_EVIDENCE:
            self.shifts[-1, ALERT_RATE] = max(self.shifts[-1, ALERT_RATE], math.log(_ALERT_RATIOS[0]) / _RATIO_SHIFT)
        self.gathered[:] = 0
        if self.usual_before is not None:
            unusual = self.shifts[-1] > 1
            self.usual[:, unusual] = self.usual_before[:, unusual]
        self.usual_before = self.usual.copy()
        self.drifting &= self.shifts[-_CALM_READINGS:].max(axis=0) > 0.5
        for signal in np.flatnonzero(~self.drifting & (self.shifts[-2:].min(axis=0) > 1)):
            self.drifting[signal] = has_risen(self.shifts[:, signal])


class DriftDetector(Detector[DriftState]):
    def on_deploy(self, now: Now, old: DeployedModel | None, new: DeployedModel, metadata: ModelMetadata) -> None:
        signals = FIRST_FEATURE + len(metadata.schema.inputs) if self.settings.drift else 0
        if old is None or old.model != new.model or signals != self.state.drifting.size:
            self.state.reset(signals)
            self.flags.clear("drift", now.time, "The model was replaced.")
        elif signals and old.policy != new.policy:
            self.state.forget(ALERT_RATE)

    def on_bucket(self, now: Now, view: BucketView) -> None:
        if not view.hours:
            return
        state, schema = self.state, now.wording.schema
        for hour, counts in view.hours.items():
            week, in_week = divmod(hour, _WEEK_HOURS)
            if schema.history and self._is_warming_up(hour * HOUR):
                counts = counts * (np.arange(len(counts)) >= FIRST_FEATURE)[:, None].astype(counts.dtype)
            state.observe(_seasons(week, schema, self.settings.country)[in_week], counts)
        state.read(view.overdispersion)
        if not state.drifting.any():
            self.flags.clear("drift", now.time, "Scores and features are as usual again, or have become usual.")
            return
        moved = {one.signal: round(one.shift, 2) for one in state.readings(schema) if one.drifting}
        message = (
            f"{listed(list(moved))} {'has' if len(moved) == 1 else 'have'} moved from what is usual for the time of "
            "day. If you know of no cause, such as a sale, check the inputs. Labels will show whether it costs money."
        )
        self.flags.raise_or_update("drift", now.model, now.time, message, evidence={"signals": moved})

    def _is_warming_up(self, time: float) -> bool:
        warm_since = self.settings.history_since
        self.state.history_since = min(self.state.history_since, time if warm_since is None else warm_since)
        return time < self.state.history_since + _WARM_UP


@lru_cache(maxsize=1)
def _seasons(week: int, schema: Schema, country: str) -> list[int]:
    """For each hour of a week: the local hour of the day, plus 24 on a day off."""
    times = np.arange(week * _WEEK_HOURS, (week + 1) * _WEEK_HOURS, dtype=np.float64) * HOUR
    types = event_types(times, schema, country)
    return (hour_of_day(times, schema.timezone) + 24 * (types.get("weekend", 0) | types.get("holiday", 0))).tolist()


@compiled
def _gather(
    seen: np.ndarray,
    expected: np.ndarray,
    variance: np.ndarray,
    usual: np.ndarray,
    counts: np.ndarray,
    drifting: np.ndarray,
) -> None:
    """Add an hour's counts to those seen, and what is usual for that hour to those expected. Then learn from it."""
    for signal in range(len(counts)):
        rows = earlier = 0.0
        for bin in range(FEATURE_BINS):
            rows, earlier = rows + counts[signal, bin], earlier + usual[signal, bin]
        for bin in range(FEATURE_BINS):
            if earlier >= max(rows / 4, 1.0):
                seen[signal, bin] += counts[signal, bin]
                expected[signal, bin] += usual[signal, bin] * (rows / earlier)
                variance[signal, bin] += usual[signal, bin] * (rows / earlier) ** 2
            # A passing drift must not become usual, or its end would look like another.
            if not drifting[signal]:
                usual[signal, bin] = _FADING * usual[signal, bin] + counts[signal, bin]
