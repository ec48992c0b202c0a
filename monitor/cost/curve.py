"""The cost curve: what each candidate threshold would cost a day on present traffic, and what a move would save.

It is worked out for each of a few hundred draws of the fraud rates. So one estimate gives the curve, the saving of a
move, its interval, and the chance that it saves anything.
"""

from typing import NamedTuple

import numpy as np

from ..aggregates.grid import BINS, correlation
from ..rates.estimate import Estimate
from ..rates.regime import Regime
from ..rates.validation import loss_per_fraud
from ..settings import BUCKETS_PER_PERIOD, RECENT_BUCKETS

_FRAUD_NOISE, _HONEST_NOISE = 0.4, 0.25
"""How far a week's frauds and honest transactions near the threshold typically are from their estimates, in the log."""
_MEMORY_BUCKETS = 40 * BUCKETS_PER_PERIOD
"""For how much the stream changes."""
_NEARBY = correlation(3.0)
_NORMALS = np.random.default_rng(1).normal(size=(1000, BINS + 3))
_UNIFORM = np.arange(1, 1001) * (5**0.5 - 1) / 2 % 1
_SMOOTH_NORMALS = _NORMALS[:, :BINS] @ (_NEARBY / np.linalg.norm(_NEARBY, axis=0))


class Move(NamedTuple):
    candidate: int
    saving: float
    """Per day."""
    chance: float
    """The probability that it saves anything."""


class Performance(NamedTuple):
    """Per transaction."""

    cost: float
    """At the best threshold."""
    loss: float
    """With no model at all."""


class CostCurve:
    def __init__(self, estimate: Estimate, may_raise: bool = True) -> None:
        self._estimate, self.current, costs = estimate, estimate.current, estimate.policy.costs
        known, tally = estimate.validation, estimate.window.tally
        frauds, loss = known.frauds + tally.frauds, known.loss + tally.loss
        self.loss = loss_per_fraud(frauds, loss, costs.fn)
        squared = loss_per_fraud(frauds, known.loss_squared + tally.loss_squared, costs.fn**2)
        self.loss_squared = np.maximum(squared, self.loss**2)
        """Both per fraud, by bin."""

        self._frauds = estimate.present.draws() * estimate.count
        error = np.sqrt((self.loss_squared / self.loss**2 - 1) / (_NEARBY @ frauds / estimate.burstiness + 2))
        factors = np.exp(error * _SMOOTH_NORMALS[: len(self._frauds)] - error**2 / 2)
        self._losses = losses = self._frauds * self.loss * factors
        self.draws = _costs(losses, estimate.count - self._frauds, costs.fp)
        """By draw and candidate."""
        self.cost, self.loss_draws = self.draws.mean(axis=0), losses.sum(axis=1)
        self.frauds, self.alerts = self._frauds.mean(axis=0), _above(estimate.count)
        self.within_limits = estimate.policy.limits.allow(self.alerts, self._precision())
        self.allowed = self.within_limits & (may_raise | (np.arange(BINS - 1) <= self.current))
        self._savings = self.draws[:, self.current, None] - self.draws

    def move(self, candidate: int) -> Move:
        saving = float(self.cost[self.current] - self.cost[candidate])
        return Move(candidate, saving, float(np.mean(self._savings[:, candidate] > 0)))

    def best_move(self, share: float, among: np.ndarray) -> Move | None:
        """The cheapest of some candidates that is allowed, if it is expected to save a share of the cost."""
        wanted = self.allowed & among & (self.cost < (1 - share) * self.cost[self.current])
        return self.move(int(np.where(wanted, self.cost, np.inf).argmin())) if wanted.any() else None

    def cheapest_within_limits(self, among: np.ndarray | bool = True) -> Move | None:
        costs = np.where(self.within_limits & among, self.cost, np.inf)
        return self.move(int(costs.argmin())) if np.isfinite(costs).any() else None

    def chances(self, share: float = 0.0) -> np.ndarray:
        """For each candidate, the probability that moving there saves more than a share of the cost."""
        return (self._savings > share * self.cost[self.current]).mean(axis=0)

    def gain_to_loss(self) -> np.ndarray:
        """For each candidate, what moving there may gain over what it may lose, each weighed by its probability."""
        return np.maximum(self._savings, 0).mean(axis=0) / (np.maximum(-self._savings, 0).mean(axis=0) + 1e-9)

    def interval(self, candidate: int, days: float) -> tuple[float, float]:
        """A 90% interval for a move's saving per day, over so many days to come.

        Besides the rates, it allows for chance, for a change that passes, and for as much new change as the stream has
        been having.
        """
        estimate, price, draws = self._estimate, self._estimate.policy.costs.fp, len(self.draws)
        bins = slice(min(candidate, self.current) + 1, max(candidate, self.current) + 1)
        of_frauds, of_honest, of_chance = _NORMALS[:draws, BINS:].T
        losses = self._losses[:, bins].sum(axis=1) * np.exp(_FRAUD_NOISE * of_frauds - _FRAUD_NOISE**2 / 2)
        honest = (estimate.count - self._frauds)[:, bins].sum(axis=1) * np.exp(_HONEST_NOISE * of_honest)
        savings, expected = np.sign(self.current - candidate) * (losses - price * honest), self.move(candidate).saving

        share_passed = 1 - np.minimum(_UNIFORM[:draws] / estimate.chance_of_passing, 1)
        savings += share_passed * (self._saving_in(estimate.before, candidate) - expected)
        by_bin = estimate.label_dispersion * self.frauds * self.loss_squared + price**2 * (estimate.count - self.frauds)
        savings += of_chance * np.sqrt(by_bin[bins].sum() / days + self._variance_by_change(candidate))
        low, high = np.quantile(savings, [0.05, 0.95])
        return float(min(low, expected)), float(max(high, expected))

    def performance(self, regime: Regime) -> Performance:
        """Of any regime, at the present prices."""
        loss = regime.count * regime.rates @ self.loss / regime.count.sum()
        return Performance(float(self._costs_per_transaction(regime).min()), float(loss))

    def over_the_best(self, regime: Regime) -> float:
        """What the present threshold costs in any regime, in multiples of what the best one does."""
        costs = self._costs_per_transaction(regime)
        return float(costs[self.current] / costs.min())

    def _saving_in(self, regime: Regime, candidate: int) -> float:
        """Per day, at the present volume."""
        costs = self._costs_per_transaction(regime) * self._estimate.count.sum()
        return float(costs[self.current] - costs[candidate])

    def _variance_by_change(self, candidate: int) -> float:
        """Of a move's saving half a week from now, taken as a random walk whose steps so far are the regimes'."""
        regimes, window = self._estimate.regimes, self._estimate.window
        steps = np.diff([self._saving_in(regime, candidate) for regime in regimes])
        weights = np.exp([(regime.start - window.end) / _MEMORY_BUCKETS for regime in regimes[1:]])
        buckets = -_MEMORY_BUCKETS * np.expm1((window.first - window.end) / _MEMORY_BUCKETS)
        return float(weights @ steps**2 / buckets * RECENT_BUCKETS / 2)

    def _costs_per_transaction(self, regime: Regime) -> np.ndarray:
        shares = regime.count / regime.count.sum()
        frauds = shares * regime.rates
        return _costs(frauds * self.loss, shares - frauds, self._estimate.policy.costs.fp)

    def _precision(self) -> np.ndarray:
        """Of each candidate. It is only estimated, so a lower threshold gets the low end of its interval."""
        if self._estimate.policy.limits.min_precision is None:
            return np.ones(BINS - 1)
        draws = _above(self._frauds) / self.alerts
        return np.where(np.arange(BINS - 1) < self.current, np.quantile(draws, 0.05, axis=0), draws.mean(axis=0))


def _above(by_bin: np.ndarray) -> np.ndarray:
    """For each candidate, the sum over the bins that it alerts on."""
    return by_bin[..., :0:-1].cumsum(axis=-1)[..., ::-1]


def _costs(losses: np.ndarray, honest: np.ndarray, price: float) -> np.ndarray:
    return losses.cumsum(axis=-1)[..., :-1] + price * _above(honest)
