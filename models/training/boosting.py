"""Gradient-boosted trees on the log loss, by scikit-learn or XGBoost, on thinned rows."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier

from ...util.extras import require
from ..options import BoostingParameters, Engine, Progress
from ..rows import Examples
from ..trees.boosted import BoostedTrees
from .bins import Bins
from .missing_values import with_missing_directions
from .thinning import Chances, chances_of_keeping, kept_rows, thinned

_PILOT = BoostingParameters(trees=40, learning_rate=0.2)
_HARD_PROBABILITY = 0.001
"""A row that the pilot finds this likely to be a fraud is always kept."""
_LEAVES_PER_LEVEL = 5
_DAMPED_TREES = 40
_LARGEST_DAMPED_STEP = 20


def fit_boosting(
    examples: Examples, parameters: BoostingParameters, engine: Engine, seed: int, progress: Progress
) -> BoostedTrees:
    bins, random = Bins.of(examples), np.random.default_rng(seed)
    boost = _by_xgboost if engine == "xgboost" else _by_sklearn

    def fit(sample: Examples, parameters: BoostingParameters, progress: Progress) -> BoostedTrees:
        binned = Examples(bins.numbers(sample.inputs), sample.frauds, parameters.weights(sample))
        arrays = bins.with_values(boost(binned, parameters, seed, progress).arrays())
        return BoostedTrees.from_arrays(with_missing_directions(arrays, sample))

    def difficulty(chances: Chances) -> NDArray[np.float64]:
        # The pilot takes its sample as it is, with frauds as common as they are in it, and so learns in few trees.
        pilot = fit(examples.take(kept_rows(chances, random)), _PILOT, lambda _: None)
        return expit(logit(pilot.score(examples.inputs)) + np.log(chances.min())) / _HARD_PROBABILITY

    return fit(thinned(examples, chances_of_keeping(examples.frauds, difficulty), random), parameters, progress)


def _by_sklearn(examples: Examples, parameters: BoostingParameters, seed: int, progress: Progress) -> BoostedTrees:
    classifier = HistGradientBoostingClassifier(
        learning_rate=parameters.learning_rate,
        max_depth=parameters.depth,
        max_leaf_nodes=_leaves(parameters),
        min_samples_leaf=min(20, int(examples.frauds.sum())),
        max_features=float(parameters.feature_share),
        early_stopping=False,  # type: ignore[arg-type]
        warm_start=True,
        random_state=seed,
    )
    # Where frauds are rare, the first Newton steps overshoot by far. scikit-learn cannot cap a step, but a penalty in
    # proportion to the frauds' weight bounds it too.
    damping = max(parameters.l2, examples.weights[examples.frauds].sum() / _LARGEST_DAMPED_STEP)
    damped = min(_DAMPED_TREES, math.ceil(parameters.trees / 2))
    for done, trees, l2 in ((0, damped, damping), (damped, parameters.trees, parameters.l2)):
        classifier.set_params(max_iter=trees, l2_regularization=l2)
        classifier.fit(examples.inputs, examples.frauds, sample_weight=examples.weights)
        progress(trees - done)
    return BoostedTrees.from_estimator(classifier)


def _by_xgboost(examples: Examples, parameters: BoostingParameters, seed: int, progress: Progress) -> BoostedTrees:
    xgboost = require("xgboost")
    width = examples.inputs.shape[1]
    settings = {
        "objective": "binary:logistic",
        "base_score": np.average(examples.frauds, weights=examples.weights),
        "eta": parameters.learning_rate,
        "max_depth": parameters.depth,
        "max_leaves": _leaves(parameters),
        "grow_policy": "lossguide",
        "reg_lambda": parameters.l2,
        "max_delta_step": 1,
        "min_child_weight": min(1, examples.frauds.sum() / 100),
        # It rounds the count down, where scikit-learn rounds up.
        "colsample_bynode": min(1, (math.ceil(parameters.feature_share * width) + 0.5) / width),
        "seed": seed,
        # Sums then come in one order, so the model does not depend on the machine's cores.
        "nthread": 1,
    }
    data = xgboost.QuantileDMatrix(examples.inputs, examples.frauds, weight=examples.weights, nthread=1)
    booster = xgboost.Booster(settings, [data])
    for tree in range(parameters.trees):
        booster.update(data, tree)
        progress(1)
    return BoostedTrees.from_estimator(booster)


def _leaves(parameters: BoostingParameters) -> int:
    return _LEAVES_PER_LEVEL * parameters.depth + 1
