"""Each learner by either engine. A forest's tree sees a bootstrap sample, drawn by class weight and row weight."""

import numpy as np
from joblib import cpu_count
from msgspec.structs import replace
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score

from ..options import BoostingParameters, Engine, Hyperparameters, Parameters, Progress
from ..rows import Examples
from ..trees.boosted import BoostedTrees
from ..trees.forest import Forest
from .boosting import fit_boosting
from .xgboost_engine import fit_xgboost

_TREES_PER_CORE_AND_STEP = 5
_FRAUDS_PER_LEAF_ROW, _SMALLEST_LARGE_LEAF = 200, 4
_PILOT_TREES, _PILOT_SHARE = 20, 0.8
_CLEAR_GAIN = 0.01
"""In average precision. A forest as small as the pilot gains a little from larger leaves on any data."""


def fit_trees(
    examples: Examples, parameters: Parameters, engine: Engine, seed: int, progress: Progress = lambda _: None
) -> Forest | BoostedTrees:
    if isinstance(parameters, BoostingParameters):
        return fit_boosting(examples, parameters, engine, seed, progress)
    if engine == "xgboost":
        return fit_xgboost(examples, parameters, seed, progress)
    return Forest.from_sklearn(fit_sklearn(examples, parameters, seed, progress))


def fit_sklearn(
    examples: Examples, parameters: Hyperparameters, seed: int, progress: Progress
) -> RandomForestClassifier:
    """Grown in steps for the sake of progress. The trees are those of a single fit."""
    classifier = RandomForestClassifier(
        max_depth=parameters.depth,
        min_samples_leaf=parameters.min_leaf or _leaf_size(examples, parameters, seed),
        max_features=parameters.features_at_a_split(examples.inputs.shape[1]),  # type: ignore[arg-type]
        random_state=seed,
        warm_start=True,
        n_jobs=-1,
    )
    inputs, weights = np.asfortranarray(examples.inputs), parameters.weights(examples)
    step = _TREES_PER_CORE_AND_STEP * cpu_count()
    for done in range(0, parameters.trees, step):
        more = min(step, parameters.trees - done)
        classifier.set_params(n_estimators=done + more).fit(inputs, examples.frauds, sample_weight=weights)
        progress(more)
    return classifier


def _leaf_size(examples: Examples, parameters: Hyperparameters, seed: int) -> int:
    """Where the features leave much to chance, leaves of one row learn single frauds by heart. Two pilots tell."""
    large = int(examples.frauds.sum()) // _FRAUDS_PER_LEAF_ROW
    fitted, held = map(examples.take, np.split(np.arange(count := len(examples.frauds)), [int(_PILOT_SHARE * count)]))
    if large < _SMALLEST_LARGE_LEAF or not all(0 < part.frauds.mean() < 1 for part in (fitted, held)):
        return 1

    def precision(size: int) -> float:
        pilot = replace(parameters, trees=min(_PILOT_TREES, parameters.trees), min_leaf=size)
        scores = fit_trees(fitted, pilot, "sklearn", seed).score(held.inputs)
        return float(average_precision_score(held.frauds, scores, sample_weight=held.weights))

    return large if precision(large) > precision(1) + _CLEAR_GAIN else 1
