"""Labelled rows, as fitting and choosing a threshold see them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.intp]


@dataclass(frozen=True)
class Examples:
    """What a model is fitted to."""

    inputs: NDArray[np.float32]
    frauds: NDArray[np.bool_]
    weights: NDArray[np.float64]
    """1, or less for a young row whose chargeback may yet come."""

    def take(self, rows: Indexes) -> Examples:
        return Examples(self.inputs[rows], self.frauds[rows], self.weights[rows])


@dataclass(frozen=True)
class LabelledScores:
    """Rows that a model scored and was not fitted to."""

    scores: NDArray[np.float64]
    frauds: NDArray[np.bool_]
    amounts: NDArray[np.float32]
    weights: NDArray[np.float64]
    per_day: float
    """How many transactions a day the traffic has that these rows come from."""
    scale: Literal["forest", "probability", "any"] = "forest"
    """A forest's scores are spread in a known way. Of others, only the order is trusted."""

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Indexes) -> LabelledScores:
        return replace(self, **{name: getattr(self, name)[rows] for name in ("scores", "frauds", "amounts", "weights")})
