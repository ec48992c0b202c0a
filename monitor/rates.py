"""What each threshold would cost on present traffic, from a window whose length follows the labels.

A long window is precise and a short one is up to date. So every period is weighed as the possible start of the
present state of affairs, and the fraud rates since each are averaged by those weights. Where labels are few or
nothing has changed, that is the whole horizon; after a clear change it is the time since.
"""

from typing import NamedTuple

import numpy as np

from .evidence import log_sum
from .settings import BUCKETS_PER_PERIOD
from .slide import Slide
from .views import BINS
from .window import EXPOSURE, EXPOSURE_HIGH, FRAUDS, LOSS, TRANSACTIONS, Window

_CHANGE_PER_PERIOD = 0.02
_CHANGES = np.array([0.1, 0.25, 0.5, 1, 2, 4, 10])[:, None, None]
_CHANGE_ODDS = np.log([0.06, 0.08, 0.11, 0.5, 0.11, 0.08, 0.06])[:, None, None]
_SLIDE_IS_FRAUD, _SLIDE_ODDS = 0.8, 3.0
"""Until labels say otherwise: the share of a slide taken for fraud, and the most that its log odds count for."""
_ZONES = np.array([0, 1, 4, 7, 10, 13, 16, 19, 23, 28])
"""Neighbouring bins change together."""


def _neighbours(width: float) -> np.ndarray:
    bins = np.arange(BINS)
    weights = np.exp(-0.5 * ((bins[:, None] - bins) / width) ** 2)
    weights[0, 1:] = weights[1:, 0] = 0  # the frauds that the model cannot see at all say nothing of the next bin
    return weights


# From coarse to fine: whose counts correct a bin's rate, and how many frauds it takes to move it halfway.
_SMOOTHING = ((_neighbours(6.0), 1.0), (_neighbours(2.0), 3.0))


class Outlook(NamedTuple):
    """Per day, for each candidate threshold."""

    cost: np.ndarray
    alerts: np.ndarray
    allowed: np.ndarray
    """Whether it keeps to the policy's limits."""
    since: int
    """The likeliest first period of the present state."""


def outlook(window: Window, slide: Slide | None) -> Outlook:
    costs, burstiness = window.policy.costs, window.bursts.frauds
    frauds, exposure = window.since[FRAUDS] / burstiness, window.since[EXPOSURE] / burstiness
    prior = _prior_rates(window)
    earlier = _corrected(prior, frauds[0] - frauds, exposure[0] - exposure)
    odds = _start_odds(window, frauds, exposure)
    if slide is not None:
        start = window.period_at(slide.start)
        earlier[start] += _SLIDE_IS_FRAUD * slide.frauds / np.maximum(window.since[TRANSACTIONS, start], 1)
        odds[start] = np.logaddexp(odds[start], min(slide.odds, _SLIDE_ODDS) + log_sum(odds))
    rates = np.minimum(_corrected(earlier, frauds, exposure), 1)
    weights = np.exp(odds - log_sum(odds))

    # Traffic needs no labels, so the last week of it is enough, or less if the change is younger than that.
    week = window.period_before(7 * BUCKETS_PER_PERIOD)
    periods = np.maximum(np.arange(len(weights)), week)
    traffic = window.since[TRANSACTIONS, periods]
    latest = window.since[TRANSACTIONS, week].sum() / window.days_since(week)
    traffic = traffic * latest / traffic.sum(axis=1, keepdims=True)
    count, fraud = (weights[:, None] * traffic).sum(axis=0), (weights[:, None] * traffic * rates).sum(axis=0)

    missed = (fraud * _loss_per_fraud(window)).cumsum()[:-1]
    alerts, caught = count[:0:-1].cumsum()[::-1], fraud[:0:-1].cumsum()[::-1]
    allowed = _within_limits(window, alerts, caught)
    return Outlook(missed + costs.fp * (alerts - caught), alerts, allowed, int(weights.argmax()))


def _prior_rates(window: Window) -> np.ndarray:
    """What the bundle's calibration says, before any label."""
    policy, edges = window.policy, np.concatenate([[0], window.thresholds, [1]])
    middles = np.clip((edges[:-1] + edges[1:]) / 2, 1e-4, 1 - 1e-4)
    if not policy.costs.by_amount:
        return np.maximum(policy.calibration.probability(middles), 1e-6)
    odds = middles / (1 - middles) * policy.costs.fp / _loss_per_fraud(window)
    return odds / (1 + odds)


def _corrected(rates: np.ndarray, frauds: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Scale rates towards the counts, for each start. A bin with few labels borrows from its neighbours."""
    for neighbours, strength in _SMOOTHING:
        expected = rates * exposure
        # However many labels a bin has, it tells its neighbours no more than a dozen would.
        say = 1 / (1 + np.sqrt((frauds + 1) * (expected + 1)) / 12)
        seen, due = (np.einsum("sb,bc->sc", say * counts, neighbours) for counts in (frauds, expected))
        rates = rates * (seen + strength) / (due + strength)
    return (frauds + 12) / (exposure + 12 / rates)


def _start_odds(window: Window, frauds: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """The log of the odds that the present state began at each period. The first stands for "no change"."""
    frauds, exposure, traffic = (
        np.add.reduceat(counts, _ZONES, axis=1) for counts in (frauds, exposure, window.since[TRANSACTIONS])
    )
    by_labels = _changed(frauds, frauds[0], exposure / np.maximum(exposure[0], 1e-9))
    # A shift of the scores dates a change days before labels can. Seasons shift them too, so it counts for little.
    share = traffic.sum(axis=1, keepdims=True) / traffic[0].sum()
    tempered = traffic / np.maximum(4 * window.bursts.frauds, traffic[0] / 2000)
    by_scores = _changed(tempered, tempered[0], share)
    by_scores -= max(0.0, by_scores.max() - 4)
    logs = by_labels + np.logaddexp(by_scores, -1) + np.log(_CHANGE_PER_PERIOD)
    logs[0] = 0
    return logs


def _changed(after: np.ndarray, total: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The log of the odds that rates changed at each start, given the counts after it and their due share."""
    logs = after * np.log(_CHANGES) - total * np.log1p(share * (_CHANGES - 1))
    return log_sum(logs + _CHANGE_ODDS).sum(axis=1)


def _loss_per_fraud(window: Window) -> np.ndarray:
    costs = window.policy.costs
    if not costs.by_amount:
        return np.full(BINS, costs.fn)
    loss, frauds = window.since[LOSS, 0], window.since[FRAUDS, 0]
    typical = np.full(BINS, (loss.sum() + costs.fn) / (frauds.sum() + 1))
    for neighbours, _ in _SMOOTHING:
        typical = ((neighbours * loss).sum(axis=1) + typical) / ((neighbours * frauds).sum(axis=1) + 1)
    return (loss + 2 * typical) / (frauds + 2)


def _within_limits(window: Window, alerts: np.ndarray, caught: np.ndarray) -> np.ndarray:
    limits, allowed = window.policy.limits, np.ones(len(alerts), np.bool_)
    if limits.max_alerts_per_day is not None:
        allowed &= alerts <= limits.max_alerts_per_day
    if limits.min_precision is not None:
        allowed &= caught >= limits.min_precision * alerts
        # Precision is only estimated, so a lower threshold must keep the limit with the doubt counted against it.
        above = window.below[:, 0, -1:] - window.below[:, 0, :-1]
        frauds = above[FRAUDS] - 1.645 * np.sqrt(window.bursts.frauds * above[FRAUDS])
        allowed[: window.current] &= (frauds >= limits.min_precision * above[EXPOSURE_HIGH])[: window.current]
    return allowed
