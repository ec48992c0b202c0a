"""The forest by way of XGBoost: histogram splits, on thinned rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from ...util.extras import require
from ..options import Hyperparameters, Progress
from ..rows import Examples
from ..trees.forest import Forest
from ..trees.nodes import LEAF, Nodes
from .bins import Bins
from .missing_values import with_missing_directions
from .thinning import Chances, chances_of_keeping, thinned

_GROUPS = 8
"""Each group of trees has its own sample and one thread. XGBoost's own threads mostly wait on trees this small."""
_PILOT_TREES = 16
_HARD_SCORE = 0.05
"""A row that the pilot scores this high is always kept."""


def fit_xgboost(examples: Examples, parameters: Hyperparameters, seed: int, progress: Progress) -> Forest:
    xgboost = require("xgboost")
    bins, mean_weight = Bins.of(examples), parameters.weights(examples).mean()
    settings = {
        "base_score": 0,
        "reg_lambda": 0,
        "max_depth": parameters.depth or 0,
        "min_child_weight": parameters.min_leaf or 1,
        "colsample_bynode": _share_of_features(examples.inputs, parameters),
        "nthread": 1,
    }

    def grow(trees: int, chances: Chances, group: int, progress: Progress) -> Forest:
        random = np.random.default_rng((seed, group))
        sample = thinned(examples, chances, random)
        data = xgboost.QuantileDMatrix(bins.numbers(sample.inputs), nthread=1)
        expected, drawn = parameters.weights(sample) / mean_weight, np.empty((trees, len(sample.frauds)), np.bool_)
        booster = xgboost.Booster(settings | {"eta": 1 / trees, "seed": random.integers(2**31)}, [data])
        for tree in range(trees):
            # Every tree fits the labels of a bootstrap sample, never a residual. Squared error on 0 and 1 is Gini.
            drawn[tree] = draws = random.poisson(expected).astype(np.float32)
            booster.boost(data, tree, grad=-draws * sample.frauds, hess=draws)
            progress(1)
        arrays = bins.with_values(Forest.from_xgboost(booster).arrays())
        return Forest.from_arrays(with_missing_directions(arrays, sample, drawn))

    def difficulty(chances: Chances) -> NDArray[np.float64]:
        return grow(_PILOT_TREES, chances, _GROUPS, lambda _: None).score(examples.inputs) / _HARD_SCORE

    chances = chances_of_keeping(examples.frauds, difficulty)
    sizes = [len(trees) for trees in np.array_split(range(parameters.trees), min(_GROUPS, parameters.trees))]
    with ThreadPoolExecutor(cpu_count()) as pool:
        return _together(list(pool.map(lambda group: grow(sizes[group], chances, group, progress), range(len(sizes)))))


def _together(forests: list[Forest]) -> Forest:
    parts = [forest.arrays() for forest in forests]
    for part, start in zip(parts[1:], np.cumsum([forest.n_nodes for forest in forests]).tolist(), strict=False):
        for name in ("roots", "left", "right"):
            part[name][part[name] != LEAF] += start
    return Forest.from_arrays(
        parts[0] | {name: np.concatenate([part[name] for part in parts]) for name in Nodes._fields}
    )


def _share_of_features(inputs: NDArray[np.float32], parameters: Hyperparameters) -> float:
    """At least enough to expect one input that is not one-hot.

    Deep in a tree most one-hot inputs are constant. scikit-learn then draws more; XGBoost would end the branch.
    """
    width = inputs.shape[1]
    graded = np.count_nonzero(~np.isin(inputs[:: 1 + len(inputs) // 1000], (0, 1)).all(axis=0))
    count = max(parameters.features_at_a_split(width), np.ceil(width / max(graded, 1)))
    # XGBoost rounds the count down.
    return min(1.0, float(count + 0.5) / width)
