"""How scores become decisions. Training, the scorer, the monitor and the backtest all decide here."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from .errors import TauwatchError

Floats = NDArray[np.floating]

# Keeps the log-odds of the scores 0 and 1 finite.
_SCORE_MARGIN = 0.005


class Action(IntEnum):
    """What is done with a transaction. Every action but APPROVE raises an alert."""

    APPROVE = 0
    REVIEW = 1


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


def log_odds(scores: Floats) -> NDArray[np.float64]:
    scores = np.asarray(scores, np.float64)
    return np.log((scores + _SCORE_MARGIN) / (1 + _SCORE_MARGIN - scores))


class Calibration(Struct, frozen=True):
    """Platt scaling: a class-weighted forest's score is not a probability."""

    slope: float = 1.0
    intercept: float = 0.0

    def probability(self, scores: Floats) -> NDArray[np.float64]:
        return 0.5 + 0.5 * np.tanh((self.slope * log_odds(scores) + self.intercept) / 2)

    def rescaled(self, scores: Floats) -> NDArray[np.float64]:
        """The scores whose `log_odds` are the calibrated ones."""
        return np.clip((1 + 2 * _SCORE_MARGIN) * self.probability(scores) - _SCORE_MARGIN, 0, 1)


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

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise TauwatchError(f"a threshold lies between 0 and 1, and {self.threshold:g} does not")

    def risk(self, scores: Floats, amounts: Floats) -> NDArray[np.float64]:
        """What the threshold is compared with, from 0 to 1.

        With flat costs it is the score. With costs by amount it is the expected loss of letting the transaction
        pass, as a share of that and the expected loss of alerting, so that 0.5 is break-even.
        """
        if not self.costs.by_amount:
            return np.asarray(scores, np.float64)
        probability = self.calibration.probability(scores)
        unknown = np.isnan(amounts)  # priced as a typical fraud, or it could never alert
        passing = probability * np.where(unknown, self.costs.fn, self.costs.of_missing(amounts))
        return passing / np.maximum(passing + (1 - probability) * self.costs.fp, np.finfo(np.float64).tiny)

    def decide(self, scores: Floats, amounts: Floats) -> NDArray[np.bool_]:
        """Which transactions raise an alert."""
        return self.risk(scores, amounts) >= self.threshold

    def actions(self, scores: Floats, amounts: Floats) -> NDArray[np.uint8]:
        """Each transaction's `Action`."""
        return self.decide(scores, amounts).view(np.uint8)  # False is APPROVE, and True is REVIEW

    def expected_loss(self, scores: Floats, amounts: Floats) -> NDArray[np.float64]:
        """The money at stake, by which reviewers can order their work."""
        return self.calibration.probability(scores) * money_at_stake(amounts)
