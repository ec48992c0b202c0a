"""Boosted trees that score rows as the library that fitted them does, and say why."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from .convert.classes import fraud_class
from .convert.sources import convert_estimator, convert_file
from .convert.trees import Boosted
from .ensemble import Ensemble, as_array, saved_arrays
from .nodes import Boosting, read_bounds, read_json, refuse

if TYPE_CHECKING:
    from .kernel import Kernel

LARGEST_MARGIN = 1e20
"""Far beyond any real model's log-odds, and low enough that no sum overflows."""


class BoostedTrees(Ensemble):
    """The logistic function of the sum of the leaves that a row reaches. Threads can share one.

    Make one with `from_file`, `from_estimator` or `from_arrays`.
    """

    kind: ClassVar[str] = "boosted trees"

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        is_double = getattr(arrays.get("threshold"), "dtype", None) == np.float64
        super().__init__(arrays, np.float64 if is_double else np.float32)
        self._bounds = read_bounds(arrays, self._nodes)
        self._boosting = boosting = read_json(arrays, "boosting", Boosting)
        if not np.abs(np.append(self._nodes.value, boosting.start)).max() <= LARGEST_MARGIN:
            refuse("its base score or a node's value is not finite")
        if not all(0 <= feature < self.n_features for feature in boosting.categories):
            refuse(f"a categorical feature is outside the {self.n_features} that it has")
        self.library = boosting.library
        self.categories = dict(boosting.categories)
        """By a categorical feature's index, the label of each code, or None if the model knows only the codes."""
        terms = np.append(boosting.start, self._nodes.value[self._nodes.roots])
        sums = terms.cumsum(dtype=np.float32 if boosting.adds_in_float32 else np.float64)
        self._start, self._base_margin = sums[0], float(sums[-1])
        self.base_rate = float(_logistic(self._base_margin))
        """The score before any feature is looked at: that of the mean log-odds in training."""

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], fraud_values: Sequence[Any] = ()) -> Self:
        """From a LightGBM text model, or XGBoost's JSON or UBJ. It needs neither library, and loads no pickle.

        A file's classes are 0 and 1. Fraud is 1, unless `fraud_values` names 0.
        """
        return cls._from_converted(convert_file(Path(path)), fraud_class([0, 1], fraud_values))

    @classmethod
    def from_estimator(cls, model: Any, fraud_values: Sequence[Any] = ()) -> Self:
        """From a fitted two-class model of LightGBM, XGBoost or scikit-learn.

        `fraud_values` names the class that is fraud, where the labels do not make it plain.
        """
        return cls._from_converted(*convert_estimator(model, fraud_values))

    @classmethod
    def _from_converted(cls, boosted: Boosted, fraud: int) -> Self:
        converted, boosting = boosted
        if fraud == 0:
            converted.arrays["value"] *= -1
            boosting = replace(boosting, start=-boosting.start)
        return cls(saved_arrays(converted) | {"boosting": as_array(boosting)})

    def arrays(self) -> dict[str, np.ndarray]:
        bounds = {name: array.copy() for name, array in self._bounds._asdict().items()}
        return super().arrays() | bounds | {"boosting": as_array(self._boosting)}

    def score(self, X: ArrayLike) -> NDArray[np.float64]:
        """The library's probability of fraud for each row. A category is given as its code, and NaN is missing."""
        return self._kernel.probabilities(self._rows(X))

    def contributions(self, X: ArrayLike) -> NDArray[np.float64]:
        """How far each feature moved each row's score. A row's contributions and `base_rate` add up to its score."""
        moves, margins = self._kernel.contributions(self._rows(X))
        net = moves.sum(axis=1, keepdims=True)
        moves *= _mean_slope(self._base_margin, self._base_margin + net)
        # What is left is the rounding of the library's own sum.
        left = _logistic(margins.astype(np.float64)) - self.base_rate - moves.sum(axis=1)
        sizes = np.abs(moves)
        return moves + sizes * (left / np.maximum(sizes.sum(axis=1), 1e-300))[:, None]

    @cached_property
    def _kernel(self) -> Kernel:
        from .kernel import Kernel

        return Kernel(self._nodes, self.n_features, self._bounds, self._start)


def _logistic(margins: Any) -> Any:
    return np.exp(-np.logaddexp(0, -margins))


def _mean_slope(start: float, end: np.ndarray) -> np.ndarray:
    """Of the logistic function between two margins, without the cancellation of a difference quotient."""
    low, high = np.minimum(start, end), np.maximum(start, end)
    width = np.maximum(high - low, 1e-300)
    return _logistic(high) * _logistic(-low) * (-np.expm1(-width) / width)
