"""How long chargebacks take, estimated from the stream by the chain ladder of insurance reserving.

Age a of a bucket is the a-th boundary after its start. Of the chargebacks that have come by age a, some share came
in the last step. That share can be read from every bucket that has reached the age, however young the stream is,
and the product of the remainders from the horizon down is the share that has arrived by each age.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

MIN_CHARGEBACKS = 10
_MEMORY_HORIZONS = 3
# Delays are reported once the ages not yet seen can hold no more than about half of all chargebacks.
_KNOWN_TAIL = 0.7


class Arrivals(NamedTuple):
    """The share of chargebacks that has arrived, by age."""

    shares: np.ndarray
    """Three rows: a low bound, the estimate, and a high bound."""
    usable: bool
    """Whether there are enough chargebacks for an estimate at all."""
    known: bool
    """Whether the estimate is worth showing."""

    def at(self, ages: np.ndarray) -> np.ndarray:
        return self.shares[:, np.clip(ages, 0, self.shares.shape[1] - 1)]

    def by_whole_buckets(self) -> np.ndarray:
        """For one transaction at ages of 0, 1, 2, ... buckets. A bucket's own are half a bucket younger than it."""
        shares = (self.shares[1, :-1] + self.shares[1, 1:]) / 2
        shares[0], shares[-1] = 0.0, 1.0
        return shares


class Delays(Struct):
    came_at: np.ndarray
    came_by: np.ndarray
    """By age, summed over the buckets that have reached it."""
    through: int | None = None
    """The boundary up to which arrivals have been taken in."""
    first: int = 0
    seen: np.ndarray | None = None
    """Chargebacks by bucket, from ``first`` on, at that boundary."""

    @classmethod
    def unknown(cls, span: int) -> "Delays":
        return cls(np.zeros(span + 2), np.zeros(span + 2))

    def observe(self, through: int, first: int, chargebacks: np.ndarray) -> None:
        """Take in the chargebacks by bucket, from ``first`` on, now that the feed is whole up to a later boundary."""
        if self.through is not None and through <= self.through:
            return
        oldest = len(self.came_at) - 1
        steps = 1 if self.through is None else min(through - self.through, 2 * oldest)
        before = np.zeros(len(chargebacks))
        if self.seen is not None:
            kept = self.seen[first - self.first :]
            before[: len(kept)] = kept
        self.through, self.first, self.seen = through, first, chargebacks

        ages = (through - first - np.arange(len(chargebacks)))[:, None] - np.arange(steps)[::-1]
        inside = (ages >= 1) & (ages <= oldest)
        came = np.maximum(chargebacks - before, 0)[:, None]
        if steps > 1:
            # A lump, such as a daily file or the end of an outage, does not say when each of its labels was due.
            # Sharing it out by what is already known leaves the estimate as it was.
            weights = np.where(inside, self._density()[np.clip(ages, 0, oldest)], 0.0)
            came = came * weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        fading = (1 - 1 / (_MEMORY_HORIZONS * oldest)) ** steps if came.any() else 1.0
        by_then = before[:, None] + came.cumsum(axis=1)
        self.came_at = fading * self.came_at + np.bincount(ages[inside], came[inside], oldest + 1)
        self.came_by = fading * self.came_by + np.bincount(ages[inside], by_then[inside], oldest + 1)

    def arrivals(self, burstiness: float) -> Arrivals:
        oldest, most = len(self.came_at) - 1, self.came_by.max()
        if most < MIN_CHARGEBACKS:
            # Silence proves nothing yet, though verdicts can.
            guess = np.arange(oldest + 1) / oldest
            return Arrivals(np.array([0 * guess, guess, np.ceil(guess)]), usable=False, known=False)
        reach = int(np.flatnonzero(self.came_by >= MIN_CHARGEBACKS / 2)[-1])
        came, total = self.came_at[: reach + 1], np.maximum(self.came_by[: reach + 1], 1e-9)
        drops = -np.log(np.maximum(1 - came / total, 1e-9))
        variances = burstiness * came / (total * (total - came + 1))

        # Past the ages seen so far, growth on log-log axes can only slow down. That holds for lognormal, gamma,
        # Weibull and uniform delays alike, so the last slope seen bounds what is still to come.
        since = max(1, 2 * reach // 3)
        stretch = math.log(max(reach, since + 1) / since)
        slope = drops[since + 1 :].sum() / stretch
        doubt = math.sqrt(variances[since + 1 :].sum() + (burstiness / most) ** 2) / stretch
        to_come = np.log(oldest / np.maximum(np.arange(oldest + 1), max(reach, 1)))

        seen, error = np.zeros(oldest + 1), np.zeros(oldest + 1)
        seen[:reach] = drops[:0:-1].cumsum()[::-1]
        error[:reach] = np.sqrt(variances[:0:-1].cumsum()[::-1])
        shares = np.exp([-seen - error - (slope + doubt) * to_come, -seen - slope / 2 * to_come, error - seen])
        shares[2] = np.minimum(shares[2] + 0.5 / most, 1)  # none so far at a young age does not mean never
        shares[:, 0] = 0
        return Arrivals(shares, usable=True, known=bool((slope + doubt) * to_come[0] < _KNOWN_TAIL))

    def _density(self) -> np.ndarray:
        density = np.diff(self.arrivals(1.0).shares[1], prepend=0.0)
        width = max(1, len(density) // 20)
        return np.convolve(density, np.ones(width) / width, mode="same") + 0.01 / len(density)
