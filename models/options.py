"""The choices that training takes. The defaults are the paper's cost-sensitive random forest."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from ..domain import Costs, Limits, TauwatchError
from .rows import Examples

SplitName = Literal["temporal", "random", "event-aware", "stratified-temporal", "adversarial-event"]
Learner = Literal["forest", "boosting"]
Engine = Literal["sklearn", "xgboost"]
Rule = Literal["calibrated", "argmin"]
Progress = Callable[[int], object]
"""Told how many more trees are done."""

SEARCH_CANDIDATES = 20


class _Trees(Struct, frozen=True, kw_only=True):
    learner: ClassVar[Learner]

    trees: int
    fraud_weight: float
    """A legitimate row weighs 1."""

    def __post_init__(self) -> None:
        if not (self.trees > 0 and 0 < self.fraud_weight < math.inf):
            raise TauwatchError("a model needs at least one tree, and a class weight that is a positive number")

    @property
    def title(self) -> str:
        return f"{self.trees} {'boosted ' * (self.learner == 'boosting')}trees"

    def by_learner(self) -> dict[str, Any]:
        """As a field of `Fitted` or `TrainingOptions`."""
        return {self.learner: self}

    def weights(self, examples: Examples) -> NDArray[np.float64]:
        return examples.weights * np.where(examples.frauds, self.fraud_weight, 1.0)


class Hyperparameters(_Trees, frozen=True, kw_only=True):
    """Of a forest."""

    learner = "forest"

    trees: int = 250
    fraud_weight: float = 20.0
    depth: int | None = 20
    min_leaf: int | None = None
    """None is 1, unless scikit-learn's engine finds that larger leaves rank better."""
    features_per_split: Literal["sqrt", "log2", "half"] = "sqrt"

    def __str__(self) -> str:
        return (
            f"depth {self.depth or 'unlimited'}, leaves of {self.min_leaf or 'the default size'}, "
            f"{self.features_per_split} of the features, class weight {self.fraud_weight:g}"
        )

    def features_at_a_split(self, features: int) -> int:
        counts = {"sqrt": math.sqrt(features), "log2": math.log2(features), "half": features / 2}
        return max(1, int(counts[self.features_per_split]))


class BoostingParameters(_Trees, frozen=True, kw_only=True):
    learner = "boosting"

    trees: int = 500
    fraud_weight: float = 1.0
    depth: int = 6
    learning_rate: float = 0.1
    l2: float = 1.0
    """The penalty on the squares of leaf values."""
    feature_share: float = 0.3
    """The share of the inputs that each split tries."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.depth > 0 and 0 < self.l2 < math.inf):
            raise TauwatchError("boosting needs a depth and an L2 penalty that are positive numbers")
        if not (0 < self.learning_rate <= 1 and 0 < self.feature_share <= 1):
            raise TauwatchError("the learning rate and the share of features must be over 0, and at most 1")

    def __str__(self) -> str:
        return (
            f"depth {self.depth}, learning rate {self.learning_rate:g}, L2 penalty {self.l2:g}, "
            f"{self.feature_share:.0%} of the features, class weight {self.fraud_weight:g}"
        )


Parameters = Hyperparameters | BoostingParameters


class Fitted(Struct, frozen=True, kw_only=True):
    """The hyperparameters of a model, under the name of its learner."""

    forest: Hyperparameters | None = None
    boosting: BoostingParameters | None = None

    @property
    def parameters(self) -> Parameters:
        return self.boosting or self.forest or Hyperparameters()


class TrainingOptions(Struct, frozen=True, kw_only=True):
    split: SplitName = "temporal"
    fractions: tuple[float, float, float] = (0.70, 0.15, 0.15)
    """Training, validation and test rows, in any unit."""
    learner: Learner = "forest"
    forest: Hyperparameters = Hyperparameters()
    boosting: BoostingParameters = BoostingParameters()
    engine: Engine = "sklearn"
    rule: Rule = "calibrated"
    costs: Costs = Costs()
    limits: Limits = Limits()
    seed: int = 42
    search: int = 0
    """How many sets of hyperparameters to try by cross-validation."""
    labels_as_of: float | None = None
    """When the labels were collected. Young rows without one then count by their label maturity."""
    all_rows: bool = False
    """Fit on every row, through the newest, and choose the threshold out of fold. Nothing is left to test on."""

    def __post_init__(self) -> None:
        shares = self.fractions
        if len(shares) != 3 or not (shares[0] > 0 and shares[1] > 0 and shares[2] >= 0 and sum(shares) < math.inf):
            raise TauwatchError("give three fractions, as in 70/15/15; only the last, for testing, may be 0")
        if self.learner not in get_args(Learner):
            raise TauwatchError(f"there is no learner {self.learner!r}; choose from {', '.join(get_args(Learner))}")

    @property
    def parameters(self) -> Parameters:
        """Those of the learner."""
        return getattr(self, self.learner)

    def with_parameters(self, parameters: Parameters) -> Self:
        return replace(self, **parameters.by_learner())

    @property
    def scale(self) -> Literal["forest", "probability"]:
        """Of the learner's scores."""
        return "forest" if self.learner == "forest" else "probability"
