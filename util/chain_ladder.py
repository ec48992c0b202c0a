"""How long chargebacks take, estimated by the chain ladder of insurance reserving. The monitor and training share it.

Transactions are grouped in buckets of time, and ages are counted in buckets from a bucket's start. Of the chargebacks
that have come by some age, a share came in the last step. Every bucket that has reached that age shows this share,
however young the data are. The product of the remainders, from the horizon down, is the share that has arrived.

Mack (1993), "Distribution-free calculation of the standard error of chain ladder reserve estimates", ASTIN Bulletin
23(2), describes the method. The bounds here are simpler than his: they use Greenwood's variance. For the ages that
too few chargebacks have reached, the shares and their uncertainty come from `delay_prior`.

Delays are uniform up to 20 days, and the slow chargebacks of the latest frauds are still to come:

>>> random, day = np.random.default_rng(0), 86_400
>>> times = random.uniform(0, 40 * day, 20_000)
>>> ladder = ChainLadder.of(times, times + random.uniform(0, 20 * day, 20_000), as_of=40 * day, horizon=30 * day)
>>> arrived_by(np.array([2, 10, 25]) * day, ladder.arrivals().by_transaction_age(), 30 * day).round(1)
array([0.1, 0.5, 1. ])
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ..domain.schema import BUCKETS_PER_MONTH, bucket_seconds
from .delay_prior import delay_prior
from .jit import compiled

MIN_CHARGEBACKS = 10
_MEMORY_BUCKETS = 3 * BUCKETS_PER_MONTH
# Delays are reported once the share of chargebacks that the ages seen so far hold is known to about a quarter.
_KNOWN_ERROR = 0.25


class Shares(NamedTuple):
    """The share of chargebacks that has arrived, with bounds one standard deviation away in the logarithm."""

    low: np.ndarray
    estimate: np.ndarray
    high: np.ndarray


class Arrivals(NamedTuple):
    shares: Shares
    """By the age of a bucket."""
    usable: bool
    """Whether there are enough chargebacks for an estimate. Without them, the shares are the prior's."""
    known: bool
    """Whether the estimate is precise enough to show."""

    def at(self, ages: np.ndarray) -> Shares:
        return Shares(*(share.take(ages, mode="clip") for share in self.shares))

    def by_transaction_age(self) -> np.ndarray:
        """At ages of 0, 1, 2, ... buckets. On average a transaction is half a bucket younger than its bucket."""
        shares = (self.shares.estimate[:-1] + self.shares.estimate[1:]) / 2
        shares[0], shares[-1] = 0.0, 1.0
        return shares


def arrived_by(ages: np.ndarray, shares: np.ndarray | Sequence[float], horizon: float) -> np.ndarray:
    """The share of chargebacks that has come by ages in seconds, from the shares of `Arrivals.by_transaction_age`."""
    arrived = np.interp(ages, np.linspace(0, horizon, len(shares)), shares, left=0.0)
    return np.where(ages >= horizon, 1.0, arrived)


class ChainLadder(Struct):
    came_at: np.ndarray
    came_by: np.ndarray
    """The chargebacks that came at each age, and by it, summed over the buckets that have reached that age."""
    through: int | None = None
    """The bucket end up to which arrivals have been taken in."""
    first: int = 0
    seen: np.ndarray | None = None
    """Chargebacks by bucket, from ``first`` on, at that time."""

    @classmethod
    def empty(cls, horizon: float) -> ChainLadder:
        ages = math.ceil(horizon / bucket_seconds(horizon)) + 2
        return cls(np.zeros(ages), np.zeros(ages))

    @classmethod
    def of(cls, times: np.ndarray, label_times: np.ndarray, as_of: float, horizon: float) -> ChainLadder:
        """From the times of frauds and of their chargebacks, all at once. `observe` learns from a stream instead."""
        ladder, size = cls.empty(horizon), bucket_seconds(horizon)
        ladder.relearn(times // size, np.ceil(label_times / size), int(as_of // size))
        return ladder

    def relearn(self, buckets: np.ndarray, came: np.ndarray, through: int) -> None:
        """Start anew, from each chargeback's bucket and the bucket end at which it came."""
        length = len(self.came_at)
        ages, reached = np.maximum(came - buckets, 1), np.minimum(through - buckets, length - 1)
        came_at, left = (
            np.bincount(age[ages <= reached].astype(np.int64), minlength=length) for age in (ages, reached)
        )
        self.came_at, self.came_by = came_at.astype(float), (np.cumsum(came_at - left) + left).astype(float)

    def resize(self, horizon_buckets: int) -> None:
        """For another horizon. The ages that are new have not been reached yet."""
        ages = horizon_buckets + 2
        self.came_at, self.came_by = (np.pad(counts, (0, ages))[:ages] for counts in (self.came_at, self.came_by))

    def observe(self, through: int, first: int, chargebacks: np.ndarray) -> None:
        """Take in the chargebacks so far of each bucket from ``first`` on, which are complete to a later bucket end."""
        if self.through is not None and through <= self.through:
            return
        oldest = len(self.came_at) - 1
        steps = 1 if self.through is None else min(through - self.through, 2 * oldest)
        before = np.zeros(len(chargebacks))
        if self.seen is not None:
            kept = self.seen[first - self.first :]
            before[: len(kept)] = kept
        self.through, self.first, self.seen = through, first, chargebacks
        # A lump, such as a daily file or the end of an outage, does not say when each of its labels was due.
        # Sharing it out by what is already known leaves the estimate as it was.
        density = self._density() if steps > 1 else np.ones(oldest + 1)
        came = np.maximum(chargebacks - before, 0)
        if came.any():
            fading = (1 - 1 / _MEMORY_BUCKETS) ** steps
            self.came_at, self.came_by = fading * self.came_at, fading * self.came_by
        _add_by_age(self.came_at, self.came_by, before, came, through - first, steps, density)

    def arrivals(self, overdispersion: float = 1.0) -> Arrivals:
        prior, most = delay_prior(len(self.came_at) - 1), self.came_by.max()
        if most < MIN_CHARGEBACKS:
            return Arrivals(Shares(*prior.quantiles.copy()), usable=False, known=False)
        tail = prior.posterior(self.came_at, self.came_by, overdispersion)
        *shares, tail_error = _chain_ladder(self.came_at, self.came_by, tail, most, float(overdispersion))
        return Arrivals(Shares(*shares), usable=True, known=tail_error < _KNOWN_ERROR)

    def _density(self) -> np.ndarray:
        density = np.diff(self.arrivals().shares.estimate, prepend=0.0)
        width = min(BUCKETS_PER_MONTH // 20, len(density))
        return np.convolve(density, np.ones(width) / width, mode="same") + 0.01 / len(density)


@compiled
def _add_by_age(
    came_at: np.ndarray,
    came_by: np.ndarray,
    before: np.ndarray,
    came: np.ndarray,
    first_age: int,
    steps: int,
    density: np.ndarray,
) -> None:
    """Spread what came for each bucket over the ages that it went through in the last so many steps."""
    for bucket in range(len(came)):
        ages = range(max(first_age - bucket - steps + 1, 1), min(first_age - bucket + 1, len(came_at)))
        weight, so_far = 0.0, before[bucket]
        for age in ages:
            weight += density[age]
        for age in ages:
            part = came[bucket] * density[age] / weight
            so_far += part
            came_at[age] += part
            came_by[age] += so_far


@compiled
def _chain_ladder(
    came_at: np.ndarray, came_by: np.ndarray, tail: np.ndarray, most: float, overdispersion: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The three `Shares`, and their error at the oldest age seen. From there on they are the ``tail``'s."""
    oldest = reach = len(came_at) - 1
    while came_by[reach] < MIN_CHARGEBACKS / 2:
        reach -= 1
    # At the oldest ages one card's burst can be nearly all there is, and a ratio to so few would scale every share.
    for age in range(reach, int(came_by.argmax()), -1):
        if came_at[age] > came_by[age] - came_at[age]:
            reach = age - 1
    low, estimate, high = np.zeros(oldest + 1), np.zeros(oldest + 1), np.zeros(oldest + 1)
    share, variance, error = 1.0, 0.0, 0.0
    for age in range(oldest, 0, -1):
        if age >= reach:
            share, error = math.exp(tail[0, age]), tail[1, age]
        else:
            came, total = came_at[age + 1], max(came_by[age + 1], 1e-9)
            share *= max(1 - came / total, 1e-9)
            variance += overdispersion * came / (total * (total - came + 1))
            error = math.sqrt(variance + tail[1, reach] ** 2)
        # No share passes 1, so near it the bounds keep their distance by reaching further down.
        factor = math.exp(error)
        low[age], estimate[age] = min(share * factor, 1.0) / factor**2, share
        # None so far at a young age does not mean never.
        high[age] = min(share * factor + 0.5 / most, 1.0)
    return low, estimate, high, tail[1, reach]
