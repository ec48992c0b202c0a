"""From a model's scores, on whatever scale, to probabilities of fraud, and back."""

import math
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

# Keeps the log-odds of the scores 0 and 1 finite.
_SCORE_MARGIN = 0.005


def log_odds(scores: ArrayLike) -> NDArray[np.float64]:
    """Of a forest's scores."""
    scores = np.asarray(scores, np.float64)
    return np.log((scores + _SCORE_MARGIN) / (1 + _SCORE_MARGIN - scores))


def logistic(log_odds: ArrayLike) -> NDArray[np.float64]:
    return 0.5 + 0.5 * np.tanh(np.asarray(log_odds, np.float64) / 2)


class Calibration(Struct, frozen=True, dict=True):
    """A rising line through ``knots``. With none, as in format 1, it is Platt scaling of a forest's `log_odds`."""

    slope: float = 1.0
    intercept: float = 0.0
    knots: tuple[tuple[float, float], ...] = ()
    """Pairs of a score and its log-odds. The first and the last are at the ends of the scale."""

    def __post_init__(self) -> None:
        if not (math.isfinite(self.slope + self.intercept) and np.isfinite(self._knots).all()):
            raise ValueError("its calibration is not finite")
        if len(self.knots) == 1 or (np.diff(self._knots) <= 0).any():
            raise ValueError("its calibration does not rise")

    @cached_property
    def _knots(self) -> NDArray[np.float64]:
        return np.array(self.knots, np.float64).reshape(-1, 2).T.copy()

    @property
    def bounds(self) -> tuple[float, float]:
        return (self.knots[0][0], self.knots[-1][0]) if self.knots else (0.0, 1.0)

    def log_odds(self, scores: ArrayLike) -> NDArray[np.float64]:
        """Of fraud."""
        line = np.interp(np.asarray(scores, np.float64), *self._knots) if self.knots else log_odds(scores)
        return self.slope * line + self.intercept

    def probability(self, scores: ArrayLike) -> NDArray[np.float64]:
        return logistic(self.log_odds(scores))

    def score_at(self, log_odds: ArrayLike) -> NDArray[np.float64]:
        """The inverse of `log_odds`, within `bounds`."""
        line = (np.asarray(log_odds, np.float64) - self.intercept) / self.slope
        if self.knots:
            return np.interp(line, *self._knots[::-1])
        return np.clip((1 + 2 * _SCORE_MARGIN) * logistic(line) - _SCORE_MARGIN, 0, 1)
