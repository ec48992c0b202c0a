"""A fitted forest that scores rows and says why."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .convert import from_sklearn, from_xgboost
from .ensemble import Ensemble, saved_arrays
from .nodes import refuse

if TYPE_CHECKING:
    from .kernel import Kernel


class Forest(Ensemble):
    """The mean, over trees, of the share of fraud in the leaf that a row reaches. Threads can share one.

    Make one with `from_sklearn`, `from_xgboost` or `from_arrays`.
    """

    kind: ClassVar[str] = "forest"

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(arrays)
        nodes = self._nodes
        if not (nodes.value.min() >= 0 and nodes.value.max() <= 1):
            refuse("a node's value is not between 0 and 1")
        self._divisor = np.array(float(self.n_trees))  # numpy takes twice as long to divide by a Python number.
        self.base_rate = float(nodes.value[nodes.roots].mean())
        """The score before any feature is looked at: the weighted share of fraud in training."""

    @classmethod
    def from_sklearn(cls, classifier: Any, fraud_values: Sequence[Any] = ()) -> Self:
        """From a fitted two-class random forest, extra-trees forest or single tree.

        `fraud_values` names the class that is fraud, where the labels do not make it plain.
        """
        return cls(saved_arrays(from_sklearn.convert_forest(classifier, fraud_values)))

    @classmethod
    def from_xgboost(cls, booster: Any) -> Self:
        """From a booster whose trees each give their part of a mean, such as one round of `num_parallel_tree` trees."""
        return cls(saved_arrays(from_xgboost.convert_forest(booster)))

    def score(self, X: ArrayLike) -> NDArray[np.float64]:
        """One score from 0 to 1 per row, bit for bit scikit-learn's `predict_proba` of fraud. NaN is missing."""
        return self._kernel.totals(self._rows(X)) / self._divisor

    def contributions(self, X: ArrayLike) -> NDArray[np.float64]:
        """How far each feature moved each row's score. A row's contributions and `base_rate` add up to its score."""
        moves, _ = self._kernel.contributions(self._rows(X))
        moves /= self._divisor
        return moves

    @cached_property
    def _kernel(self) -> Kernel:
        from .kernel import Kernel

        return Kernel(self._nodes, self.n_features)
