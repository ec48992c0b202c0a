"""Two ways to fit the same kind of forest. Each tree sees a bootstrap sample, drawn by class weight and exposure."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from ..domain import TauwatchError
from .forest import Forest
from .options import Engine, ForestShape
from .rows import Examples

Progress = Callable[[int], object]
"""Told how many more trees are done."""

_TREES_PER_CORE_AND_STEP = 5


def fit_forest(examples: Examples, shape: ForestShape, engine: Engine, seed: int, progress: Progress) -> Forest:
    if engine == "xgboost":
        return Forest.from_xgboost(fit_xgboost(examples, shape, seed, progress))
    return Forest.from_sklearn(fit_sklearn(examples, shape, seed, progress))


def fit_sklearn(examples: Examples, shape: ForestShape, seed: int, progress: Progress) -> RandomForestClassifier:
    """Grown in steps for the sake of progress. The trees are those of a single fit."""
    classifier = RandomForestClassifier(
        max_depth=shape.depth,
        min_samples_leaf=shape.min_leaf,
        max_features=shape.features_at_a_split(examples.inputs.shape[1]),  # type: ignore[arg-type]
        random_state=seed,
        warm_start=True,
        n_jobs=-1,
    )
    inputs, weights = np.asfortranarray(examples.inputs), _class_weighted(examples, shape)
    step = _TREES_PER_CORE_AND_STEP * cpu_count()
    for done in range(0, shape.trees, step):
        more = min(step, shape.trees - done)
        classifier.set_params(n_estimators=done + more).fit(inputs, examples.frauds, sample_weight=weights)
        progress(more)
    return classifier


def fit_xgboost(examples: Examples, shape: ForestShape, seed: int, progress: Progress) -> Any:
    """Every round fits the labels themselves, never a residual. Squared error on labels of 0 and 1 is Gini."""
    xgboost = require("xgboost", "xgboost")
    features = examples.inputs.shape[1]
    data = xgboost.QuantileDMatrix(examples.inputs)
    settings = {
        "eta": 1 / shape.trees,
        "base_score": 0,
        "reg_lambda": 0,
        "max_depth": shape.depth or 0,
        "min_child_weight": shape.min_leaf,
        # XGBoost rounds the number of features down.
        "colsample_bynode": min(1.0, (shape.features_at_a_split(features) + 0.5) / features),
        "seed": seed,
    }
    data.set_info(label=examples.frauds, weight=_class_weighted(examples, shape))
    booster = xgboost.train(settings | {"eta": 1, "num_parallel_tree": shape.trees, "subsample": 0.632}, data, 1)
    progress(shape.trees)
    return booster


def require(library: str, extra: str) -> ModuleType:
    try:
        return import_module(library)
    except ImportError:
        raise TauwatchError(f"{library} is not installed: pip install 'tauwatch[{extra}]'") from None


def _class_weighted(examples: Examples, shape: ForestShape) -> NDArray[np.float64]:
    return np.where(examples.frauds, shape.fraud_weight, examples.weights)
