"""What a bundle needs of a model, and the kinds of model that a bundle can hold."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from .cold_start import ColdStartPair
from .score_column import ScoreColumn
from .trees.boosted import BoostedTrees
from .trees.forest import Forest


class Model(Protocol):
    """Encoded features in, scores out. The threshold and the calibration are the policy's, not the model's."""

    kind: ClassVar[str]
    """Its key in `MODEL_KINDS`."""

    @property
    def n_features(self) -> int: ...

    @property
    def base_rate(self) -> float:
        """The score before any feature is looked at."""
        ...

    def score(self, inputs: NDArray[Any], /) -> NDArray[np.float64]:
        """A score for each row, higher for a likelier fraud. NaN in ``inputs`` is a missing value."""
        ...

    def contributions(self, inputs: NDArray[Any], /) -> NDArray[np.float64]:
        """How far each input moved each row's score from `base_rate`."""
        ...

    def arrays(self) -> dict[str, np.ndarray]:
        """All that is needed to make the model again. A bundle stores only arrays, so loading one runs no code."""
        ...


MODEL_KINDS: dict[str, Callable[[Mapping[str, np.ndarray]], Model]] = {
    kind.kind: kind.from_arrays for kind in (Forest, BoostedTrees, ColdStartPair, ScoreColumn)
}
"""For each kind of model, the inverse of its `arrays`."""
