"""Each learner by either engine. A forest's tree sees a bootstrap sample, drawn by class weight and row weight."""

import numpy as np
from joblib import cpu_count
from sklearn.ensemble import RandomForestClassifier

from ..options import BoostingParameters, Engine, Hyperparameters, Parameters, Progress
from ..rows import Examples
from ..trees.boosted import BoostedTrees
from ..trees.forest import Forest
from .boosting import fit_boosting
from .xgboost_engine import fit_xgboost

_TREES_PER_CORE_AND_STEP = 5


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
        min_samples_leaf=parameters.min_leaf,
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
