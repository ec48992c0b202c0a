"""Two models as one: one that sees history, and one for the transactions that have none."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..domain import Calibration
from .trees.boosted import BoostedTrees
from .trees.ensemble import as_array
from .trees.forest import Forest
from .trees.nodes import read_json

Trees = Forest | BoostedTrees

_KINDS = {kind.kind: kind for kind in (Forest, BoostedTrees)}


class _Part(msgspec.Struct):
    kind: str
    calibration: Calibration


@dataclass(frozen=True)
class ColdStartPair:
    """``cold`` is the model that training without history gives, so with no history the pair does as well as that.

    Its inputs are the first of ``warm``'s. Its scores are put on ``warm``'s scale, where one threshold serves both.
    """

    kind: ClassVar[str] = "trees with a cold start"

    warm: Trees
    cold: Trees
    bounds: NDArray[np.float64]
    """Rows of an input's place, a least value and a greatest. A transaction within all of them is cold."""
    warm_calibration: Calibration
    cold_calibration: Calibration

    def __post_init__(self) -> None:
        inputs = self.bounds[:, 0]
        if not self.cold.n_features <= inputs.min() <= inputs.max() < self.warm.n_features:
            raise ValueError("its two models do not fit together")
        if not self.warm_calibration.slope > 0:
            raise ValueError("its calibration does not rise")

    @property
    def n_features(self) -> int:
        return self.warm.n_features

    @property
    def base_rate(self) -> float:
        return self.warm.base_rate

    def rescaled(self, cold_scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """The scores of ``warm`` that stand for the same probabilities of fraud."""
        return self.warm_calibration.score_at(self.cold_calibration.log_odds(cold_scores))

    def is_cold(self, inputs: NDArray[np.float32]) -> NDArray[np.bool_]:
        values = inputs[:, self.bounds[:, 0].astype(np.intp)]
        return ((values >= self.bounds[:, 1]) & (values <= self.bounds[:, 2])).all(axis=1)

    def score(self, inputs: NDArray[np.float32], /) -> NDArray[np.float64]:
        """To 32 bits, which is how the history keeps a score for a resend."""
        if not (cold := self.is_cold(inputs)).any():
            return self.warm.score(inputs).astype(np.float32).astype(np.float64)
        scores = np.empty(len(inputs), np.float32)
        scores[~cold] = self.warm.score(inputs[~cold])
        scores[cold] = self.rescaled(self.cold.score(inputs[cold, : self.cold.n_features]))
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
        parts = _Part(self.warm.kind, self.warm_calibration), _Part(self.cold.kind, self.cold_calibration)
        return self.warm.arrays() | cold | {"bounds": self.bounds, "pair": as_array(parts)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        cold_arrays = {name.removeprefix("cold "): array for name, array in arrays.items() if name.startswith("cold ")}
        warm, cold = read_json(arrays, "pair", tuple[_Part, _Part])
        if unknown := {warm.kind, cold.kind} - set(_KINDS):
            raise ValueError(f"it holds a model of the unknown kind {min(unknown)!r}")
        models = _KINDS[warm.kind].from_arrays(arrays), _KINDS[cold.kind].from_arrays(cold_arrays)
        bounds = np.asarray(arrays.get("bounds", ()), np.float64).reshape(-1, 3)
        return cls(*models, bounds, warm.calibration, cold.calibration)
