"""The ratio of counts to what was expected of them, where that ratio may jump at any time.

It is a hidden Markov model on a grid of ratios. A few quiet periods count as the chance that they mostly are, a clear
change is followed at once, and the doubt grows with each period that has no labels yet.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .settings import BUCKETS_PER_PERIOD

_LOGS = np.linspace(-3, 3, 61)
_RATIOS = np.exp(_LOGS)
_JUMP_SPREAD = 0.7
"""Of the logarithm: a jump typically halves or doubles the ratio."""


class Periods:
    """Groups buckets from the newest back, so that the newest period is a whole one."""

    def __init__(self, buckets: int) -> None:
        self.of_bucket = (np.arange(buckets) + -buckets % BUCKETS_PER_PERIOD) // BUCKETS_PER_PERIOD
        self._starts = np.flatnonzero(np.diff(self.of_bucket, prepend=-1))

    def sums(self, by_bucket: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_bucket, self._starts)


class Motion(NamedTuple):
    jump: float
    creep: float
    """The chances, in a period, of a jump and of one step on the grid."""


class Level(NamedTuple):
    mean: np.ndarray
    square: np.ndarray
    """The mean of the ratio and of its square, in each period, given the counts of all periods."""
    fit: np.ndarray
    """The log likelihood of the counts, for comparing expectations."""


def follow(seen: np.ndarray, expected: np.ndarray, spread: float, motion: Motion) -> Level:
    """Periods run along the first axis. The ratio starts at 1, give or take ``spread`` in its logarithm."""
    shape, moves = expected.shape, _moves(motion)
    seen, expected = (np.broadcast_to(counts, shape).reshape(len(counts), -1, 1) for counts in (seen, expected))
    logs = seen * _LOGS - expected * _RATIOS
    best = logs.max(axis=2, keepdims=True)
    fits = np.exp(np.maximum(logs - best, -60))

    beliefs, totals, belief = np.empty_like(fits), np.empty_like(best), _after_jump(spread)[len(_LOGS) // 2]
    for period, fit in enumerate(fits):
        belief = belief * fit
        totals[period] = belief.sum(axis=1, keepdims=True)
        beliefs[period] = belief / totals[period]
        belief = beliefs[period] @ moves
    later, fits = 1.0, fits / totals
    for period in range(len(fits) - 1, 0, -1):
        later = (later * fits[period]) @ moves.T
        beliefs[period - 1] *= later

    fit = (np.log(totals) + best + seen * np.log(np.maximum(expected, 1e-12))).sum(axis=0)
    return Level((beliefs @ _RATIOS).reshape(shape), (beliefs @ _RATIOS**2).reshape(shape), fit.reshape(shape[1:]))


def chances(log_odds: np.ndarray) -> np.ndarray:
    """Of the alternatives along the first axis."""
    odds = np.exp(log_odds - log_odds.max(axis=0))
    return odds / odds.sum(axis=0)


@cache
def _moves(motion: Motion) -> np.ndarray:
    size = len(_LOGS)
    steps = (np.eye(size, k=1) + np.eye(size, k=-1)) / 2
    stays = (1 - motion.jump - motion.creep) * np.eye(size)
    return stays + motion.creep * steps + motion.jump * _after_jump(_JUMP_SPREAD)


@cache
def _after_jump(spread: float) -> np.ndarray:
    """From each ratio to each other, with the same mean. One jump in ten goes twice as far."""

    def bell(spread: float) -> np.ndarray:
        return chances(-0.5 * ((_LOGS[:, None] - _LOGS + spread**2 / 2) / spread) ** 2).T

    return 0.9 * bell(spread) + 0.1 * bell(2 * spread)
