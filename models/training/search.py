"""The paper's randomised search over a learner's hyperparameters, by cross-validated average precision."""

from itertools import product

import numpy as np
from msgspec.structs import replace
from sklearn.metrics import average_precision_score
from tqdm import tqdm

from ...domain import TauwatchError
from ..options import Fitted, Parameters, TrainingOptions
from ..rows import Examples
from .engines import fit_trees
from .splits import Fold

_CHOICES = {
    "forest": {
        "depth": (8, 12, 20, None),
        "min_leaf": (1, 2, 4, 16),
        "features_per_split": ("sqrt", "log2", "half"),
        "fraud_weight": (1.0, 5.0, 10.0, 20.0, 50.0),
    },
    "boosting": {
        "depth": (3, 4, 6, 8),
        "learning_rate": (0.02, 0.05, 0.1),
        "l2": (1.0, 5.0, 20.0),
        "feature_share": (0.15, 0.3, 0.6),
        "fraud_weight": (1.0, 5.0),
    },
}


class Trial(Fitted, frozen=True, kw_only=True):
    average_precision: float
    spread: float
    """The standard deviation over folds."""


def search(examples: Examples, folds: list[Fold], options: TrainingOptions) -> list[Trial]:
    """The best comes first. The hyperparameters in ``options`` are always among those tried."""
    folds = [fold for fold in folds if all(examples.frauds[rows].any() for rows in fold)]
    if not folds:
        raise TauwatchError(
            f"the {examples.frauds.sum():,} training frauds are too few, or too close in time, to search"
        )
    candidates = _candidates(options)
    trials = []
    with tqdm(
        total=len(candidates) * len(folds) * options.parameters.trees, desc="Searching", unit=" trees", disable=None
    ) as bar:
        for hyperparameters in candidates:
            precisions = []
            for fitted, held in folds:
                model = fit_trees(examples.take(fitted), hyperparameters, options.engine, options.seed, bar.update)
                rows = examples.take(held)
                precisions.append(
                    average_precision_score(rows.frauds, model.score(rows.inputs), sample_weight=rows.weights)
                )
            mean, spread = float(np.mean(precisions)), float(np.std(precisions))
            trials.append(Trial(**hyperparameters.by_learner(), average_precision=mean, spread=spread))
    return sorted(trials, key=lambda trial: -trial.average_precision)


def _candidates(options: TrainingOptions) -> list[Parameters]:
    choices = _CHOICES[options.learner]
    grid = (
        replace(options.parameters, **dict(zip(choices, values, strict=True))) for values in product(*choices.values())
    )
    others = [hyperparameters for hyperparameters in grid if hyperparameters != options.parameters]
    order = np.random.default_rng(options.seed).permutation(len(others))
    return [options.parameters, *(others[index] for index in order[: options.search - 1])]
