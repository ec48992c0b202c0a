"""How scores become decisions. Training, the scorer, the monitor and the backtest all decide here."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from .calibration import Calibration, logistic
from .errors import TauwatchError

Floats = NDArray[np.floating]

USUAL_CANDIDATES = (
    0.002, 0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.1, 0.12, 0.14, 0.16, 0.18, 0.2, 0.23,
    0.26, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 0.98, 0.995,
)  # fmt: skip
"""Thresholds that are worth pricing, on a forest's scores or on risk by amount."""


class Action(IntEnum):
    """What is done with a transaction. Every action but APPROVE raises an alert."""

    APPROVE = 0
    REVIEW = 1
    DECLINE = 2


class Decisions(NamedTuple):
    """A score and an `Action` for each of some transactions."""

    scores: NDArray[np.float64]
    actions: NDArray[np.uint8]

    @property
    def alerts(self) -> NDArray[np.bool_]:
        return self.actions != Action.APPROVE.value


def money_at_stake(amounts: Floats) -> NDArray[np.float64]:
    """A refund puts as much at stake as a payment does. A missing amount, which is NaN, adds nothing to a sum."""
    return np.fmax(np.abs(amounts, dtype=np.float64), 0.0)


class Costs(Struct, frozen=True):
    """The price of a missed fraud (``fn``) and of a false alert (``fp``)."""

    fn: float = 20.0
    fp: float = 1.0
    by_amount: bool = False
    """A missed fraud costs its amount, and ``fn`` is only the typical one."""
    given: bool = False
    """The user gave the very numbers that are the defaults. Any other prices are known to be the user's."""

    def __post_init__(self) -> None:
        if not (0 < self.fn < math.inf and 0 < self.fp < math.inf):
            raise TauwatchError(f"costs must be positive numbers, not {self.fn:g} and {self.fp:g}")

    @property
    def are_money(self) -> bool:
        """The default prices are only a ratio, so no currency may stand beside a cost that is made of them."""
        return self != Costs()

    def as_given(self) -> Costs:
        """The same prices, as the user's own."""
        return replace(self, given=not replace(self, given=False).are_money)

    @property
    def break_even(self) -> float:
        """The fraud probability above which an alert pays."""
        return self.fp / (self.fn + self.fp)

    def of_missing(self, amounts: Floats) -> NDArray[np.float64]:
        """What each transaction costs if it is a fraud and raises no alert."""
        return money_at_stake(amounts) if self.by_amount else np.full(len(amounts), self.fn, np.float64)

    def total(self, alerts: NDArray[np.bool_], frauds: NDArray[np.bool_], amounts: Floats) -> float:
        return float(self.of_missing(amounts[frauds & ~alerts]).sum() + self.fp * np.count_nonzero(alerts & ~frauds))


class Limits(Struct, frozen=True):
    """No threshold is chosen or recommended that breaks these."""

    min_precision: float | None = None
    max_alerts_per_day: float | None = None

    def allow(self, alerts_per_day: Floats, precision: Floats) -> NDArray[np.bool_]:
        """Which of some thresholds keep to the limits, given what each would do."""
        return (precision >= (self.min_precision or 0)) & (alerts_per_day <= (self.max_alerts_per_day or math.inf))


class Policy(Struct, frozen=True):
    threshold: float
    costs: Costs = Costs()
    calibration: Calibration = Calibration()
    limits: Limits = Limits()
    decline_above: float | None = None
    """Alerts at or above this are declined. It is on the threshold's scale."""
    on_score: bool = False
    """The threshold applies to the score even if a miss costs its amount, as one that the user brought does."""
    candidate_scores: tuple[float, ...] = USUAL_CANDIDATES
    """The scores that mean to this model what `USUAL_CANDIDATES` do to a forest."""

    def __post_init__(self) -> None:
        low, high = self.bounds
        for value in (self.threshold, self.decline_above):
            if value is not None and not low <= value <= high:
                raise TauwatchError(f"a threshold lies between {low:g} and {high:g}, and {value:g} does not")
        if len(self.candidate_scores) != len(USUAL_CANDIDATES):
            raise TauwatchError(f"a policy has {len(USUAL_CANDIDATES)} candidate thresholds")

    @property
    def weighs_amounts(self) -> bool:
        return self.costs.by_amount and not self.on_score

    @property
    def declines_all(self) -> bool:
        """Whether no alert is left for review."""
        return self.decline_above is not None and self.decline_above <= self.threshold

    @property
    def bounds(self) -> tuple[float, float]:
        """Of a threshold."""
        return (0.0, 1.0) if self.weighs_amounts else self.calibration.bounds

    @property
    def candidates(self) -> tuple[float, ...]:
        """The thresholds that the monitor prices."""
        return USUAL_CANDIDATES if self.weighs_amounts else self.candidate_scores

    def risk(self, scores: Floats, amounts: Floats) -> NDArray[np.float64]:
        """What the threshold is compared with.

        With flat costs it is the score. With costs by amount it is the expected loss of letting the transaction
        pass, as a share of that and the expected loss of alerting, so that 0.5 is break-even.
        """
        if not self.weighs_amounts:
            return np.asarray(scores, np.float64)
        probability = self.calibration.probability(scores)
        unknown = np.isnan(amounts)  # priced as a typical fraud, or it could never alert
        passing = probability * np.where(unknown, self.costs.fn, self.costs.of_missing(amounts))
        return passing / np.maximum(passing + (1 - probability) * self.costs.fp, np.finfo(np.float64).tiny)

    def as_usual(self, risks: ArrayLike) -> NDArray[np.float64]:
        """Risks on a forest's scale, from 0 to 1."""
        low, high = self.bounds
        return np.interp(np.asarray(risks, np.float64), [low, *self.candidates, high], [0, *USUAL_CANDIDATES, 1])

    def log_loss_ratio(self, risk: float) -> float:
        """The logarithm of the expected loss of passing over that of alerting. It means the same under any model."""
        if self.weighs_amounts:
            return math.log(max(risk, 1e-12) / max(1 - risk, 1e-12))
        return float(self.calibration.log_odds(risk)) + math.log(self.costs.fn / self.costs.fp)

    def risk_at(self, log_loss_ratio: float) -> float:
        """The inverse of `log_loss_ratio`. At 0 it is the risk at which an alert breaks even."""
        if self.weighs_amounts:
            return float(logistic(log_loss_ratio))
        return float(self.calibration.score_at(log_loss_ratio - math.log(self.costs.fn / self.costs.fp)))

    def decide(self, scores: Floats, amounts: Floats) -> NDArray[np.bool_]:
        """Which transactions raise an alert."""
        return self.risk(scores, amounts) >= self.threshold

    def actions(self, scores: Floats, amounts: Floats) -> NDArray[np.uint8]:
        """Each transaction's `Action`."""
        risks = self.risk(scores, amounts)
        actions = (risks >= self.threshold).view(np.uint8)  # False is APPROVE, and True is REVIEW
        if self.decline_above is not None:
            actions[risks >= max(self.decline_above, self.threshold)] = Action.DECLINE
        return actions

    def expected_loss(self, scores: Floats, amounts: Floats) -> NDArray[np.float64]:
        """The money at stake, by which reviewers can order their work."""
        return self.calibration.probability(scores) * money_at_stake(amounts)
