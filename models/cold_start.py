"""Two forests as one model: one that sees history, and one for the transactions that have none."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ..domain import Calibration
from .trees.forest import Forest


@dataclass(frozen=True)
class ColdStartPair:
    """``cold`` is the forest that training without history gives, so with no history the pair does as well as that.

    Its inputs are the first of ``warm``'s. Its scores are put on ``warm``'s scale, where one threshold serves both.
    """

    kind: ClassVar[str] = "forests with a cold start"

    warm: Forest
    cold: Forest
    bounds: NDArray[np.float64]
    """Rows of an input's place, a least value and a greatest. A transaction within all of them is cold."""
    rescaling: Calibration = Calibration()  # noqa: RUF009 (it is frozen)
    """From a score of ``cold`` to the one of ``warm`` that stands for the same probability of fraud."""

    def __post_init__(self) -> None:
        inputs, finite = self.bounds[:, 0], np.isfinite(self.rescaling.slope + self.rescaling.intercept)
        if not (finite and self.cold.n_features <= inputs.min() <= inputs.max() < self.warm.n_features):
            raise ValueError("its two forests do not fit together")

    @property
    def n_features(self) -> int:
        return self.warm.n_features

    @property
    def base_rate(self) -> float:
        return self.warm.base_rate

    def calibrated(self, warm: Calibration, cold: Calibration) -> ColdStartPair:
        rescaling = Calibration(cold.slope / warm.slope, (cold.intercept - warm.intercept) / warm.slope)
        return ColdStartPair(self.warm, self.cold, self.bounds, rescaling)

    def is_cold(self, inputs: NDArray[np.float32]) -> NDArray[np.bool_]:
        values = inputs[:, self.bounds[:, 0].astype(np.intp)]
        return ((values >= self.bounds[:, 1]) & (values <= self.bounds[:, 2])).all(axis=1)

    def score(self, inputs: NDArray[np.float32], /) -> NDArray[np.float64]:
        """To 32 bits, which is how the history keeps a score for a resend."""
        if not (cold := self.is_cold(inputs)).any():
            return self.warm.score(inputs).astype(np.float32).astype(np.float64)
        scores = np.empty(len(inputs), np.float32)
        scores[~cold] = self.warm.score(inputs[~cold])
        scores[cold] = self.rescaling.rescaled(self.cold.score(inputs[cold, : self.cold.n_features]))
        return scores.astype(np.float64)

    def contributions(self, inputs: NDArray[np.float32], /) -> NDArray[np.float64]:
        """What the rescaling adds to a cold score is put down to the lack of history."""
        if not (cold := self.is_cold(inputs)).any():
            return self.warm.contributions(inputs)
        moves, width = np.zeros(inputs.shape), self.cold.n_features
        moves[~cold], moves[cold, :width] = (
            self.warm.contributions(inputs[~cold]),
            self.cold.contributions(inputs[cold, :width]),
        )
        moves[cold, int(self.bounds[0, 0])] = self.score(inputs[cold]) - self.base_rate - moves[cold].sum(axis=1)
        return moves

    def arrays(self) -> dict[str, np.ndarray]:
        cold = {f"cold {name}": array for name, array in self.cold.arrays().items()}
        rescaling = np.array([self.rescaling.slope, self.rescaling.intercept])
        return self.warm.arrays() | cold | {"bounds": self.bounds, "rescaling": rescaling}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        cold = {name.removeprefix("cold "): array for name, array in arrays.items() if name.startswith("cold ")}
        bounds, rescaling = (np.asarray(arrays.get(name, ()), np.float64) for name in ("bounds", "rescaling"))
        slope, intercept = rescaling.reshape(2).tolist()
        forests = Forest.from_arrays(arrays), Forest.from_arrays(cold)
        return cls(*forests, bounds.reshape(-1, 3), Calibration(slope, intercept))
