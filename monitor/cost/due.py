"""What late labels will show: how many frauds hide among the transactions with no label yet.

A fraud rate is applied to the share of chargebacks that has not arrived. For the active model, the rates are those of
its regimes. Other transactions, such as an earlier model's, get a rate from their own labels.
"""

from typing import NamedTuple

import numpy as np

from ...util.chain_ladder import Shares
from ..aggregates.grid import BINS, ZONE_OF_BIN
from ..aggregates.histograms import PASSED, SIDES, Histogram, alerted
from ..join.labelled import CHARGEBACK, FRESH_CHARGEBACK, VERDICT_FRAUD, VERDICT_LEGITIMATE
from ..rates.estimate import Estimate
from ..settings import BUCKETS_PER_PERIOD
from .counters import booked

_WANDERING = np.array([0.2, 0.05, 0.05])
"""By side: how far a week's fraud rate may be from its regime's, as by a change that has not shown itself yet."""
_NEARBY_BUCKETS = 5 * BUCKETS_PER_PERIOD
_NEARBY_FRAUDS = 6
"""How many it takes for the labels of nearby days to count as much as those of all days."""


class Maturity(NamedTuple):
    """How far the labels of each bucket of a histogram have come."""

    shares: Shares
    closed: np.ndarray
    """Whether it is past the horizon."""
    is_paid: np.ndarray
    """By side."""
    overdispersion: float

    def by_side(self, by_bucket: np.ndarray) -> np.ndarray:
        """A share, or ``closed``, shaped for a histogram. No label ever comes for a declined payment."""
        return by_bucket[:, None, None] * self.is_paid


class Due(NamedTuple):
    """The frauds to expect among the transactions with no label, shaped as a histogram's transactions."""

    frauds: np.ndarray
    error: np.ndarray
    """The standard error of that expectation."""


def counters(histogram: Histogram, maturity: Maturity, due: Due) -> np.ndarray:
    """A table of `Counters` by bucket and bin."""
    count, known, closed = histogram.transactions, booked(histogram), maturity.by_side(maturity.closed)
    unlabelled = count - histogram.labels.sum(axis=0)
    frauds, error = np.minimum(due.frauds, unlabelled) * ~closed, due.error * ~closed
    caught_due, caught_error, false_due = alerted(frauds), alerted(error), alerted(unlabelled * ~closed - frauds)
    return known._replace(
        false_alerts=known.false_alerts + alerted(unlabelled * closed),
        maturity=np.where(closed, count, _evidence(histogram, maturity, maturity.shares.estimate)[1]).sum(axis=2),
        caught_due=caught_due,
        false_due=false_due,
        false_error=np.minimum(caught_error, np.sqrt(caught_due * false_due) + caught_error / 4),
        missed_due=frauds[..., PASSED],
        missed_error=error[..., PASSED],
    ).table()


def due_by_regime(by_risk: Histogram, maturity: Maturity, estimate: Estimate) -> Due:
    """Of the active model's transactions, in one bin."""
    due, evidence = Due(*np.zeros((2, len(by_risk.transactions), 1, SIDES))), estimate.evidence
    pending, fresh = _pending(by_risk)
    starts = [estimate.window.first, *(regime.start for regime in estimate.regimes[1:]), estimate.window.end]
    for regime, start, end in zip(estimate.regimes, starts, starts[1:], strict=False):
        rows, own = (slice(start - first, end - first) for first in (by_risk.first, estimate.window.first))
        draws = estimate.present.draws() if regime is estimate.regimes[-1] else regime.draws()
        rates, (shares, errors) = draws.mean(axis=0)[:, None], (table[own] for table in evidence.arrived)
        arrived = np.minimum(shares * np.exp(errors @ regime.mean[BINS:]), 1)[:, ZONE_OF_BIN, None]
        delay_error = np.sqrt((errors @ regime.covariance[BINS:, BINS:] * errors).sum(axis=2))[:, ZONE_OF_BIN, None]
        arrived = arrived * maturity.is_paid
        frauds = _still_due(pending[rows], fresh[rows], rates, arrived)
        totals = (draws / rates.T) @ frauds.sum(axis=0)
        relative = np.hypot(totals.std(axis=0) / (totals.mean(axis=0) + 1e-9), _WANDERING)
        # If chargebacks are slower than we think, the rates are higher and more of them are still to come.
        of_delays = pending[rows] * rates * arrived * delay_error
        due.frauds[rows, 0], due.error[rows, 0] = frauds.sum(axis=1), (frauds * relative + of_delays).sum(axis=1)
    return due


def due_by_own_labels(histogram: Histogram, maturity: Maturity, guess: np.ndarray) -> Due:
    """``guess`` is a rough fraud rate for each bin and side. It counts for as much as one fraud."""
    if (maturity.by_side(maturity.closed) | (histogram.transactions == 0)).all():
        return Due(np.zeros_like(histogram.transactions), np.zeros_like(histogram.transactions))
    apart = np.abs(np.arange(1 - (buckets := len(histogram.transactions)), buckets))
    weights = np.exp(-apart / _NEARBY_BUCKETS)

    def nearby(table: np.ndarray) -> np.ndarray:
        return np.apply_along_axis(np.convolve, 0, table, weights, "valid")

    def rates(share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        seen, among = (table / maturity.overdispersion for table in _evidence(histogram, maturity, share))
        overall = (seen.sum(axis=0) + 1) / (among.sum(axis=0) + 1 / guess)
        rate = (nearby(seen) + _NEARBY_FRAUDS) / (nearby(among) + _NEARBY_FRAUDS / overall)
        return np.minimum(rate, 0.999), np.sqrt(1 / (seen.sum(axis=0) + 1) + _WANDERING**2)

    pending, fresh = _pending(histogram)
    (slow, _), (frauds, relative), (fast, _) = (
        (_still_due(pending, fresh, rate, maturity.by_side(share)), relative)
        for share in maturity.shares
        for rate, relative in [rates(share)]
    )
    return Due(frauds, np.hypot(frauds * relative, np.abs(slow - fast) / 2))


def shared_out(due: Due, histogram: Histogram, maturity: Maturity) -> Due:
    """From the first bin, which holds every transaction, to each bin: by its size and by its share of the frauds."""
    seen, among = _evidence(histogram, maturity, maturity.shares.estimate)
    expected = seen[:, :1] * among / np.maximum(among[:, :1], 1e-9)
    prior = _NEARBY_FRAUDS * maturity.overdispersion
    ratio, pending = (seen.sum(axis=0) + prior) / (expected.sum(axis=0) + prior), _pending(histogram)[0]
    shares = np.minimum(ratio * pending / np.maximum(pending[:, :1], 1e-9), 1)
    return Due(due.frauds * shares, due.error * shares)


def _evidence(histogram: Histogram, maturity: Maturity, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frauds seen, and the sum of label maturity that they were seen in, if a share of chargebacks has arrived."""
    arrived, labels = maturity.by_side(share), histogram.labels
    verdicts = labels[VERDICT_FRAUD] + labels[VERDICT_LEGITIMATE]
    seen = labels[VERDICT_FRAUD] + labels[CHARGEBACK] * (arrived > 0)
    return seen, verdicts + (histogram.transactions - verdicts) * arrived


def _pending(histogram: Histogram) -> tuple[np.ndarray, np.ndarray]:
    """The transactions that had no label at the label watermark, and those of them that have got a chargeback since."""
    fresh = histogram.labels[FRESH_CHARGEBACK]
    return histogram.transactions - histogram.labels.sum(axis=0) + fresh, fresh


def _still_due(pending: np.ndarray, fresh: np.ndarray, rate: np.ndarray, arrived: np.ndarray) -> np.ndarray:
    return np.maximum(pending * rate * (1 - arrived) / (1 - rate * arrived) - fresh, 0)
