"""A fitted forest that scores rows and says why."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..domain.errors import TauwatchError
from .forest_conversion import sklearn_arrays, xgboost_arrays
from .forest_nodes import Nodes, read_array, read_nodes, refuse
from .kernel import walk


class Forest:
    """The mean, over trees, of the share of fraud in the leaf that a row reaches. Threads can share one.

    Make one with `from_sklearn`, `from_xgboost` or `from_arrays`.
    """

    def __init__(self, nodes: Nodes, n_features: int, feature_names: tuple[str, ...]) -> None:
        self._nodes = nodes
        self.n_features = n_features
        self.feature_names = feature_names
        """Empty unless the model was fitted on named columns."""
        self.n_trees = len(nodes.roots)
        self.n_nodes = len(nodes.value)
        self.base_rate = float(nodes.value[nodes.roots].mean())
        """The score before any feature is looked at: the weighted share of fraud in training."""

    @classmethod
    def from_sklearn(cls, classifier: Any) -> Self:
        """From a fitted two-class random forest, extra-trees forest or single tree."""
        return cls.from_arrays(sklearn_arrays(classifier))

    @classmethod
    def from_xgboost(cls, booster: Any) -> Self:
        """From one round of `num_parallel_tree` trees, fitted with squared error, `eta=1` and `base_score=0`."""
        return cls.from_arrays(xgboost_arrays(booster))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `arrays`. Anything that is not a well-formed forest raises TauwatchError."""
        width = read_array(arrays, "n_features", "i4")
        if len(width) != 1:
            refuse("'n_features' must hold one number")
        n_features = int(width[0])
        try:
            names = msgspec.json.decode(read_array(arrays, "feature_names", "u1").tobytes(), type=tuple[str, ...])
        except ValueError:
            refuse("its feature names cannot be read")
        if len(names) not in (0, n_features):
            refuse(f"it has {len(names)} names for {n_features} features")
        return cls(read_nodes(arrays, n_features), n_features, names)

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything about the forest, as one-dimensional arrays of numbers."""
        return {
            **{name: array.copy() for name, array in self._nodes._asdict().items()},
            "n_features": np.array([self.n_features], np.int32),
            "feature_names": np.frombuffer(msgspec.json.encode(self.feature_names), np.uint8),
        }

    def score(self, X: ArrayLike) -> NDArray[np.float64]:
        """One score from 0 to 1 per row, bit for bit scikit-learn's `predict_proba(X)[:, 1]`. NaN is missing."""
        rows = self._rows(X)
        scores = np.zeros(len(rows))
        walk(self._nodes, rows, scores, np.empty((0, 0)))
        return scores / self.n_trees

    def contributions(self, X: ArrayLike) -> NDArray[np.float64]:
        """How far each feature moved each row's score. A row's contributions and `base_rate` add up to its score."""
        rows = self._rows(X)
        shares = np.zeros(rows.shape)
        walk(self._nodes, rows, np.zeros(len(rows)), shares)
        return shares / self.n_trees

    def _rows(self, X: Any) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(X, np.float32)
        if rows.shape == (0,):
            rows = rows.reshape(0, self.n_features)
        if rows.ndim != 2 or rows.shape[1] != self.n_features:
            raise TauwatchError(f"Expected rows of {self.n_features} features, not an array of shape {rows.shape}.")
        if np.isinf(rows).any():
            raise TauwatchError("A value is infinite or too large for float32.")
        return rows
