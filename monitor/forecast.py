"""The frauds to expect of each bucket, going by its scores, which come weeks before its chargebacks.

Two counts move at once when fraud changes: the scores that are mostly fraud, and those just under the threshold.
Neither proves anything, so each way of reading them is a story, and the labels choose among the stories as they come.
"""

from typing import NamedTuple

import numpy as np

from ..domain import Policy
from .cost import Expectation, Forecast, Maturity, delay_doubt, evidence
from .level import Motion, Periods, chances, follow
from .views import BINS, VERDICT_LEGITIMATE, Tally, candidate_thresholds

_USUAL_PERIODS = 10
"""The oldest periods say what is usual."""
_VALIDATION_WORTH = 0.5
"""Of a validation row, against a label from the stream."""
_FORECAST_WORTH = 6
"""In frauds: before any label, a forecast is good to about 40%."""
_SIGNS, _SIGN_SPREAD = Motion(jump=0.03, creep=0.02), 0.3
_STORY_ODDS = np.array([1, 4, 6, 0.5])
"""In the order of `_stories`."""


class _Prior(NamedTuple):
    validation: np.ndarray
    """Its frauds and rows, by bin."""
    precision: float
    doubt: np.ndarray
    """What each side's evidence is divided by."""


def forecast(overall: Tally, by_bin: Tally, maturity: Maturity, policy: Policy, expectation: Expectation) -> Forecast:
    """``overall`` has one cell and every model's rows. ``by_bin`` has the active model's, in the same buckets."""
    guess = expectation.fraud_rates(overall)
    doubt = delay_doubt(overall, maturity, guess)
    # An earlier model's scores are not kept by bin, and its rates say nothing of this one's.
    tables = zip(overall[1:], by_bin[1:], strict=True)
    others = Tally(overall.first, *(every - own.sum(axis=-2, keepdims=True) for every, own in tables))
    seen, exposure = (table.sum(axis=0) / doubt for table in evidence(others, maturity))
    rates = np.broadcast_to((seen + 1) / (exposure + 1 / guess), (len(_STORY_ODDS), *overall.transactions.shape))
    if by_bin.transactions.any():
        theirs = others.transactions / np.maximum(overall.transactions, 1)
        own = _rates(by_bin, maturity, policy, _Prior(expectation.by_bin, guess[0, 1], doubt))
        rates = theirs * rates + (1 - theirs) * own[:, :, None]
    return Forecast(rates, _STORY_ODDS, _FORECAST_WORTH)


def _rates(tally: Tally, maturity: Maturity, policy: Policy, prior: _Prior) -> np.ndarray:
    """By story and bucket, the fraud rates of the passed and of the alerted transactions."""
    periods, ladder = Periods(len(tally.transactions)), candidate_thresholds(policy.threshold)
    counts = periods.sums(tally.transactions.sum(axis=2))
    volume, passes = counts.sum(axis=1), _passes(tally, int(np.searchsorted(ladder, policy.threshold)))
    oldest, under = np.flatnonzero(volume)[:_USUAL_PERIODS], passes.max(axis=0)
    by_volume, usual_counts = (volume / volume[oldest].sum())[:, None], counts[oldest].sum(axis=0)
    by_clock = periods.sums(tally.transactions.any(axis=(1, 2)).astype(float))[:, None]

    # What is usual. A bin of which nothing is known has one row to go by, like the others on its side.
    seen, exposure = (periods.sums((table / prior.doubt).sum(axis=2)) for table in evidence(tally, maturity))
    frauds, rows = _VALIDATION_WORTH * prior.validation
    rates = (seen[oldest].sum(axis=0) + frauds + prior.precision * ~under) / (exposure[oldest].sum(axis=0) + rows + 1)
    shown = (exposure @ rates) / np.maximum(counts @ rates, 1e-12)
    heard, due = np.array([seen.sum(axis=1), shown * (usual_counts @ rates)]) / maturity.burstiness
    size = _size(heard, due, by_clock / by_clock[oldest].sum(), by_volume)
    usual = size * usual_counts * rates

    # The two signs. Near means from half the threshold up.
    sure = ~under & (rates >= 0.5)
    near = under & (np.append(-1, ladder) >= 0.49 * ladder[min(under.sum(), len(ladder)) - 1])
    suspects = counts - periods.sums(tally.labels[VERDICT_LEGITIMATE].sum(axis=2))
    caught = _change(suspects[:, sure].sum(axis=1) / maturity.burstiness, size, oldest)
    crowd = by_volume * usual_counts[near].sum() * (_change(counts[:, near].sum(axis=1), by_volume, oldest) - 1)
    gains = near * np.maximum(counts.sum(axis=0) - usual_counts * by_volume.sum(), 1e-6)
    stories = _stories(usual, caught, crowd, under, gains)[:, periods.of_bucket]

    # Alerts are too few to have a rate in each bucket, so theirs is the period's.
    missed, alerted = ((stories * side).sum(axis=2).T for side in (passes, ~passes))
    part = tally.transactions.sum(axis=(1, 2)) / np.maximum(volume, 1)[periods.of_bucket]
    in_period = np.stack([missed, periods.sums(alerted * part[:, None])[periods.of_bucket]]).T
    sides = periods.sums(tally.transactions.sum(axis=1))[periods.of_bucket]
    return np.minimum(np.maximum(in_period, 1e-3) / np.maximum(sides, 1), 0.98)


def _stories(
    usual: np.ndarray, caught: np.ndarray, crowd: np.ndarray, under: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """Frauds by story, period and bin.

    ``caught`` is the multiple of the usual high scores, ``crowd`` the rows near the threshold beyond the usual, and
    ``gains`` the bins that they went to.
    """
    more, near = np.maximum(caught, 1), gains > 0
    missing = (more - caught) * usual[:, ~under].sum(axis=1, keepdims=True)
    # A crowd larger than all of the usual fraud is mostly legitimate.
    extra = np.clip(crowd - (more - 1) * usual[:, near].sum(axis=1, keepdims=True), 0, usual.sum(axis=1, keepdims=True))
    slid, unstopped = np.minimum(missing, extra), usual * np.where(under, more, caught)
    where = gains / gains.sum() if near.any() else np.arange(BINS) == 0
    return np.array([
        usual,  # the signs mean nothing
        usual * caught + slid * where,  # fraud of every kind rose or fell, and what shows both signs slid
        unstopped + (extra + slid) * where,  # the crowd is fraud, and as much again has slid past it
        unstopped + missing * where,  # all that went missing now passes, wherever it scores
    ])  # fmt: skip


def _size(seen: np.ndarray, due: np.ndarray, by_clock: np.ndarray, by_volume: np.ndarray) -> np.ndarray:
    """Each period's share of the usual fraud, which may follow the clock, the volume or a little of both."""
    sizes = np.hstack([by_clock, (by_clock + by_volume) / 2, by_volume])
    fit = follow(seen[:, None], due[:, None] * sizes, _SIGN_SPREAD, _SIGNS).fit
    return sizes @ chances(fit)[:, None]


def _change(counts: np.ndarray, size: np.ndarray, oldest: np.ndarray) -> np.ndarray:
    """Each period's count as a multiple of the usual one, less what chance explains."""
    counts, expected = counts[:, None], size * counts[oldest].sum()
    # Real counts vary more than Poisson's. Neighbours show by how much, less the largest step, which may be the change.
    steps = np.sort(np.diff((counts - expected) / np.sqrt(counts + expected + 1), axis=0).ravel() ** 2)[:-1]
    dispersion = max(1.0, 1.2 * steps.sum() / max(len(steps), 3))
    ratio = follow(counts / dispersion, expected / dispersion, _SIGN_SPREAD, _SIGNS).mean
    return ratio / ratio[oldest].mean()


def _passes(tally: Tally, current: int) -> np.ndarray:
    """By bucket, the bins under the threshold of its time. An empty bin goes by the present threshold."""
    passed, alerted = np.moveaxis(tally.transactions > 0, 2, 0)
    surely = np.logical_or.accumulate(passed[:, ::-1], axis=1)[:, ::-1]
    return surely | ((np.arange(BINS) <= current) & ~np.logical_or.accumulate(alerted, axis=1))
