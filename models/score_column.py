"""A score that someone else computes, as a model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ScoreColumn:
    """Its one input is the score, which it hands on unchanged."""

    kind: ClassVar[str] = "score column"

    base_rate: float
    """The median score."""

    def __post_init__(self) -> None:
        if not math.isfinite(self.base_rate):
            raise ValueError("its median score is not finite")

    @property
    def n_features(self) -> int:
        return 1

    def score(self, inputs: NDArray[np.floating], /) -> NDArray[np.float64]:
        """Only a shadow is asked about a transaction that lacks the score."""
        return np.where(np.isnan(inputs[:, 0]), self.base_rate, inputs[:, 0]).astype(np.float64)

    def contributions(self, inputs: NDArray[np.floating], /) -> NDArray[np.float64]:
        return self.score(inputs)[:, None] - self.base_rate

    def arrays(self) -> dict[str, np.ndarray]:
        return {"median": np.array([self.base_rate])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(float(np.asarray(arrays.get("median", ())).item()))
