"""Has the model got worse than any threshold can mend?

The measure is the cost at the best threshold, as a share of the loss with no model at all. More fraud of the same
kind leaves it alone; fraud that the model cannot see drives it up.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ..domain import Policy, Reference
from .evidence import LIMIT, fewer_than, log_sum, more_than
from .window import EVEN_FRAUDS, EVEN_LEGITIMATE, EVEN_LOSS, UNHURRIED_LOSS, Window

_SMALLEST_RISE = 0.1
_HOPELESS = 0.95


class Share(Struct, frozen=True):
    """The share of the loss that the best threshold leaves, and how many frauds it was measured on."""

    value: float = 0.0
    frauds: float = 0.0

    def pooled(self, other: "Share") -> "Share":
        frauds = self.frauds + other.frauds
        return Share((self.value * self.frauds + other.value * other.frauds) / frauds, frauds) if frauds else self


class Decline(NamedTuple):
    evidence: float
    """A logarithm."""
    period: int
    strongest: float
    share: float
    present_share: float
    """Since that period, at the best threshold and at the one in force."""
    recovered: int | None
    """The later period since which the model has clearly been good enough again."""


def validation_share(reference: Reference, policy: Policy) -> Share:
    scores = np.array(reference.fraud_scores + reference.legitimate_scores)
    amounts = np.array(reference.fraud_amounts + reference.legitimate_amounts)
    losses = policy.costs.of_missing(np.array(reference.fraud_amounts))
    if not losses.sum():
        return Share()
    # Going down the risks, each row that becomes an alert changes the cost by this much.
    changes = np.concatenate([-losses, policy.costs.fp * np.array(reference.legitimate_weights)])
    _, ranks = np.unique(-policy.risk(scores, amounts), return_inverse=True)
    best = min(0.0, np.bincount(ranks, changes).cumsum().min())
    return Share(float(1 + best / losses.sum()), float(losses.sum() ** 2 / (losses**2).sum()))


def stream_share(window: Window, periods: int) -> Share:
    """Over the window's first periods."""
    below = window.by_period[:, :periods].sum(axis=1).cumsum(axis=1)
    if below[EVEN_LOSS, -1] <= 0:
        return Share()
    independent = below[EVEN_LOSS, -1] / window.bursts.money[0, -1] * window.bursts.frauds
    return Share(float(_shares(below, window.policy.costs.fp).min()), float(min(independent, below[EVEN_FRAUDS, -1])))


def tolerated(baseline: Share, burstiness: float) -> float:
    """The share past which a model needs retraining. A baseline from few frauds may have been lucky."""
    frauds = max(baseline.frauds / burstiness, 1e-9)
    share = (baseline.value * frauds + 1) / (frauds + 2)
    luck = 2 * math.sqrt(share * (1 - share) / frauds)
    return min(baseline.value + max(_SMALLEST_RISE, 0.05 + luck), _HOPELESS)


def find_decline(window: Window, limit: float, not_before: int) -> Decline:
    """The evidence that every threshold has left more than ``limit`` of the loss, since a bucket or later."""
    first = window.period_at(not_before)
    if first == len(window.starts):
        return Decline(-math.inf, 0, -math.inf, 0.0, 0.0, None)
    below, price = window.below[:, first:], window.policy.costs.fp
    above = below[:, :, -1:] - below[:, :, :-1]
    missed = below[EVEN_LOSS, :, :-1]
    # What may be missed before the limit is passed. It is negative where false alerts alone pass it.
    room = (limit * above[EVEN_LOSS] - price * np.maximum(above[EVEN_LEGITIMATE], 0)) / (1 - limit)
    # The room is itself a count, as noisy as the chargebacks in it.
    noisy = above[UNHURRIED_LOSS, 0] / np.maximum(above[EVEN_LOSS, 0], 1e-9)
    dispersion = window.bursts.money[0, 1:-1] * (1 + noisy * limit / (1 - limit))

    by_start = more_than(missed, room, dispersion).min(axis=1)
    period, evidence, recovered = int(by_start.argmax()), float(log_sum(by_start)), None
    if evidence > 0 and len(missed) > period + 1:
        later = slice(period + 1, None)
        better = log_sum(fewer_than(missed[later], room[later], dispersion), axis=1) - math.log(room.shape[1])
        if log_sum(better) >= LIMIT:
            recovered = first + period + 1 + int(better.argmax())
    shares = _shares(below[:, period], price)
    best, present = float(shares.min()), float(shares[window.current])
    return Decline(evidence, first + period, float(by_start.max()), best, present, recovered)


def _shares(below: np.ndarray, price: float) -> np.ndarray:
    """Of the loss that each candidate leaves."""
    false_alerts = np.maximum(below[EVEN_LEGITIMATE, -1] - below[EVEN_LEGITIMATE], 0)
    return (below[EVEN_LOSS] + price * false_alerts) / max(below[EVEN_LOSS, -1], 1e-9)
