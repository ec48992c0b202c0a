"""Cost under late labels: what is booked, what is still to come, and how sure that is."""

import math
from typing import NamedTuple

import numpy as np

from ..domain import Costs, Policy, Reference
from ..domain.snapshot import Cost, Performance
from .evidence import gamma_interval
from .settings import BUCKETS_PER_PERIOD, RECENT_BUCKETS
from .views import CHARGEBACK, FRESH_CHARGEBACK, REVERSAL, VERDICT_FRAUD, VERDICT_LEGITIMATE, Tally

# An account is a vector of these. They hold no prices, and they add up over any set of transactions.
TRANSACTIONS, ALERTS, CAUGHT, MISSED, MISSED_AMOUNT, FALSE, ARRIVED = range(7)
# Expected of the labels still to come. An error of a rate is shared by the transactions, so it too adds up.
CAUGHT_DUE, FALSE_DUE, FALSE_ERROR, MISSED_DUE, MISSED_ERROR = range(7, 12)
FIELDS = 12

# Rates may have moved since the labels that measured them.
_DRIFT = 0.15
# From long to short: the buckets that a rate is measured over, and the frauds that the longer rate counts as.
_SCALES = ((2 * RECENT_BUCKETS, 5), (RECENT_BUCKETS, 10), (BUCKETS_PER_PERIOD, 20))
_LABELS_FOR_A_RATE = 5


class Expectation(NamedTuple):
    """What a model's validation rows lead one to expect, before any label."""

    missed_rate: float
    caught_rate: float
    """Both per transaction."""
    missed_amount: float

    @classmethod
    def of(cls, reference: Reference, policy: Policy) -> "Expectation":
        amounts = np.abs(reference.fraud_amounts)
        caught = policy.decide(np.array(reference.fraud_scores), amounts)
        rows = len(amounts) + sum(reference.legitimate_weights) + 1000
        missed_amount = (amounts[~caught].sum() + policy.costs.fn) / (np.count_nonzero(~caught) + 1)
        return cls(((~caught).sum() + 0.5) / rows, (caught.sum() + 0.5) / rows, float(missed_amount))

    def fraud_rates(self, tally: Tally) -> np.ndarray:
        """By cell, for passed and for alerted transactions. A flood of alerts brings no more frauds."""
        counts = tally.transactions.sum(axis=0)
        caught = np.clip(self.caught_rate * counts.sum(axis=1) / np.maximum(counts[:, 1], 1), 1e-3, 0.9)
        return np.stack([np.full_like(caught, self.missed_rate), caught], axis=-1)


class Maturity(NamedTuple):
    """How far the labels of each bucket of a tally have come."""

    shares: np.ndarray
    """The low bound, estimate and high bound of the share of chargebacks that has arrived."""
    closed: np.ndarray
    declines: bool
    burstiness: float
    missable: np.ndarray | float = 1.0
    """The frauds that each bucket's threshold let pass, as a multiple of what the present one would."""


def accounts(tally: Tally, maturity: Maturity, prior: np.ndarray) -> np.ndarray:
    """An account for each bucket and cell, shaped [field, bucket, cell].

    Each cell has fraud rates of its own, among its alerts and among the rest, which start from ``prior``.
    """
    count, labels = tally.transactions, tally.labels
    closed = maturity.closed[:, None, None]
    shares = np.repeat(maturity.shares[:, :, None, None], 2, axis=3)
    if maturity.declines:
        shares[..., 1], closed = 0, closed & np.array([True, False])
    low, share, high = shares

    verdicts = labels[VERDICT_FRAUD] + labels[VERDICT_LEGITIMATE]
    frauds = labels[VERDICT_FRAUD] + labels[CHARGEBACK] + labels[FRESH_CHARGEBACK]
    silent = count - labels.sum(axis=0)
    seen, exposure = labels[VERDICT_FRAUD] + labels[CHARGEBACK] * (share > 0), verdicts + (count - verdicts) * share
    rate, error = _fraud_rates(seen, exposure, prior, maturity.burstiness)
    lift = _lift(count, rate, maturity.burstiness)
    if ((scale := lift * np.reshape(maturity.missable, (-1, 1))) != 1).any():
        scaled = _fraud_rates(seen[..., 0], exposure[..., 0] * scale, prior[..., 0], maturity.burstiness)
        rate[..., 0], error[..., 0] = scaled[0] * scale, np.hypot(scaled[1], (1 - 1 / lift) * (1 - share[..., 0]) / 3)

    def still_due(share: np.ndarray, rate: np.ndarray) -> np.ndarray:
        """Of the transactions with no label, those that are frauds."""
        rate = np.minimum(rate, 0.999)
        due = (silent + labels[FRESH_CHARGEBACK]) * rate * (1 - share) / (1 - rate * share)
        return np.where(closed, 0.0, np.maximum(due - labels[FRESH_CHARGEBACK], 0))

    due = still_due(share, rate)
    # If chargebacks are slower than we think, more are to come, and those seen stand for a higher rate as well.
    total = np.maximum(exposure.sum(axis=0), 1e-9)
    slow, fast = (
        still_due(bound, rate * (total + 1) / ((verdicts + (count - verdicts) * bound).sum(axis=0) + 1))
        for bound in (low, high)
    )
    doubt = np.hypot(due * np.hypot(error, _DRIFT), np.minimum(np.abs(slow - fast) / 2, due))

    account = np.empty((FIELDS, *count.shape[:2]))
    account[TRANSACTIONS], account[ALERTS] = count.sum(axis=2), count[..., 1]
    account[CAUGHT], account[MISSED] = frauds[..., 1], frauds[..., 0]
    account[MISSED_AMOUNT] = tally.amounts[[VERDICT_FRAUD, CHARGEBACK, FRESH_CHARGEBACK], ..., 0].sum(axis=0)
    account[FALSE] = (labels[VERDICT_LEGITIMATE] + labels[REVERSAL] + silent * closed)[..., 1]
    account[ARRIVED] = np.where(closed, count, exposure).sum(axis=2)
    account[CAUGHT_DUE], account[MISSED_DUE] = due[..., 1], due[..., 0]
    account[FALSE_DUE] = (silent * ~closed - due)[..., 1]
    account[FALSE_ERROR] = np.minimum(doubt[..., 1], np.sqrt(due[..., 1] * account[FALSE_DUE]) + doubt[..., 1] / 4)
    account[MISSED_ERROR] = doubt[..., 0]
    return account


class Prices(NamedTuple):
    costs: Costs
    miss: float
    """The expected loss of a miss that is still to come."""
    miss_dispersion: float
    """The variance of such losses over their mean."""
    burstiness: float
    labelled: bool
    """Whether any label has come. With none, silence is no sign that an alert was false."""

    def performance(self, account: np.ndarray) -> Performance:
        field = account.tolist()
        count, alerts = round(field[TRANSACTIONS]), round(field[ALERTS])
        if not count:
            return Performance()
        caught, missed = field[CAUGHT] + field[CAUGHT_DUE], field[MISSED] + field[MISSED_DUE]
        # A figure is shown once labels, and not expectations, carry it.
        settled = field[CAUGHT] + field[FALSE]
        knows_alerts = self.labelled and alerts > 0 and settled >= min(alerts, _LABELS_FOR_A_RATE)
        frauds = field[CAUGHT] + field[MISSED]
        knows_frauds = (
            frauds > 0 and (knows_alerts or not alerts) and frauds >= min(caught + missed, _LABELS_FOR_A_RATE)
        )
        return Performance(
            transactions=count,
            alerts=alerts,
            alert_rate=alerts / count,
            precision=caught / alerts if knows_alerts else None,
            recall=caught / (caught + missed) if knows_frauds else None,
            cost=self._cost(field),
        )

    def _cost(self, field: list[float]) -> Cost:
        costs = self.costs
        booked = (field[MISSED_AMOUNT] if costs.by_amount else costs.fn * field[MISSED]) + costs.fp * field[FALSE]
        misses, false = self.miss * field[MISSED_DUE], costs.fp * field[FALSE_DUE]
        pending = field[FALSE_DUE] + field[CAUGHT_DUE]
        chance = self.burstiness * field[FALSE_DUE] * field[CAUGHT_DUE] / pending if pending else 0.0
        false_spread = 1.645 * costs.fp * math.sqrt(chance + field[FALSE_ERROR] ** 2)
        low, high = gamma_interval(misses, self.miss_dispersion * misses + (self.miss * field[MISSED_ERROR]) ** 2)
        down = math.hypot(misses - low, min(false_spread, false))
        up = math.hypot(max(high - misses, 0), min(false_spread, costs.fp * pending - false))
        estimate = booked + misses + false
        return Cost(booked, estimate, max(booked, estimate - down), estimate + up, field[ARRIVED] / field[TRANSACTIONS])


def _fraud_rates(
    frauds: np.ndarray, exposure: np.ndarray, prior: np.ndarray, burstiness: float
) -> tuple[np.ndarray, np.ndarray]:
    """The fraud rate around each bucket, and its relative error. Where labels are few it leans on a longer window."""
    weight = frauds.sum(axis=0) + 1.0
    rate = weight / (exposure.sum(axis=0) + 1.0 / prior)
    for width, strength in _SCALES:
        seen, strength = _around(frauds, width), strength * burstiness
        rate = (seen + strength) / (_around(exposure, width) + strength / rate)
        if width == RECENT_BUCKETS:
            weight = np.minimum(seen + strength, weight)
    return rate, np.sqrt(np.minimum(burstiness / weight, 1))


def _lift(count: np.ndarray, rate: np.ndarray, burstiness: float) -> np.ndarray | float:
    """How many times more misses to expect of each bucket, going by the caught frauds, which verdicts show at once.

    Clearly more caught than in the oldest week means more fraud of every kind. Clearly fewer means that they have
    either stopped or started to pass, and half are taken to pass.
    """
    if len(count) <= RECENT_BUCKETS:
        return 1.0
    volume, caught = count.sum(axis=2), count[..., 1] * rate[..., 1]
    width, oldest = 2 * BUCKETS_PER_PERIOD, slice(RECENT_BUCKETS)
    usual, near = caught[oldest].sum(axis=0), _around(caught, width)
    by_volume = usual * _around(volume, width) / np.maximum(volume[oldest].sum(axis=0), 1)
    by_time = usual * width / RECENT_BUCKETS
    most, least = np.maximum(by_volume, by_time) + 1, np.minimum(by_volume, by_time)
    more = near > 1.2 * most + 3 * np.sqrt(burstiness * most)
    fewer = near < 0.9 * least - 2.5 * np.sqrt(burstiness * least)
    missed = (count[..., 0] * rate[..., 0])[oldest].sum(axis=0) * least / np.maximum(usual, 1e-9)
    return np.where(more, near / most, 1 + fewer * np.minimum((least - near) / 2 / np.maximum(missed, 1e-9), 4))


def _around(values: np.ndarray, width: int) -> np.ndarray:
    """Sums over a window around each bucket, which shifts at the ends to keep its width."""
    sums = np.concatenate([np.zeros_like(values[:1]), values.cumsum(axis=0)])
    starts = np.clip(np.arange(len(values)) - width // 2, 0, max(len(values) - width, 0))
    return np.maximum(sums[np.minimum(starts + width, len(values))] - sums[starts], 0)
