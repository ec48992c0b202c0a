"""The models that the cost-sensitive forest is compared with. All get the same inputs and the same row weights."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ...util.extras import require
from ..options import TrainingOptions
from ..rows import Examples
from ..training.data import ScoreFunction
from ..training.engines import fit_trees

Fit = Callable[[Examples, TrainingOptions], ScoreFunction]

OURS = "cs-rf"
_BOOSTING_ROUNDS = 200


class Baseline(NamedTuple):
    title: str
    fit: Fit


def _forest(examples: Examples, options: TrainingOptions, fraud_weight: float | None = None) -> ScoreFunction:
    parameters = replace(options.forest, fraud_weight=fraud_weight or options.forest.fraud_weight)
    return fit_trees(examples, parameters, options.engine, options.seed).score


def _logistic(examples: Examples, options: TrainingOptions) -> ScoreFunction:
    return _on_scaled_inputs(LogisticRegression(max_iter=1000), examples)


def _naive_bayes(examples: Examples, options: TrainingOptions) -> ScoreFunction:
    return _on_scaled_inputs(GaussianNB(), examples)


def _gradient_boosting(examples: Examples, options: TrainingOptions) -> ScoreFunction:
    # Unless leaf values are held back, here and in XGBoost and LightGBM, boosting on rare frauds overshoots.
    model = HistGradientBoostingClassifier(max_iter=_BOOSTING_ROUNDS, l2_regularization=1, random_state=options.seed)
    return _on_inputs(model, examples)


def _lightgbm(examples: Examples, options: TrainingOptions) -> ScoreFunction:
    settings = {"reg_lambda": 1, "min_child_weight": 1, "verbose": -1, "n_jobs": 1, "random_state": options.seed}
    return _on_inputs(require("lightgbm").LGBMClassifier(n_estimators=_BOOSTING_ROUNDS, **settings), examples)


def _xgboost(examples: Examples, options: TrainingOptions, largest_step: float = 0) -> ScoreFunction:
    model = require("xgboost").XGBClassifier(
        n_estimators=_BOOSTING_ROUNDS, max_delta_step=largest_step, seed=options.seed
    )
    return _on_inputs(model, examples)


def _isolation_forest(examples: Examples, options: TrainingOptions) -> ScoreFunction:
    """It learns from legitimate rows alone, and scores a row by how unlike them it is."""
    model = IsolationForest(n_estimators=200, random_state=options.seed).fit(examples.inputs[~examples.frauds])
    return lambda inputs: -model.score_samples(inputs)


def _on_inputs(model: Any, examples: Examples) -> ScoreFunction:
    model.fit(examples.inputs, examples.frauds, sample_weight=examples.weights)
    return lambda inputs: model.predict_proba(inputs)[:, 1].astype(np.float64)


def _on_scaled_inputs(model: Any, examples: Examples) -> ScoreFunction:
    scaler = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    scaled = scaler.fit_transform(examples.inputs.astype(np.float64))
    model.fit(scaled, examples.frauds, sample_weight=examples.weights)
    return lambda inputs: model.predict_proba(scaler.transform(inputs.astype(np.float64)))[:, 1]


def _balanced(fit: Fit) -> Fit:
    def fit_balanced(examples: Examples, options: TrainingOptions) -> ScoreFunction:
        frauds, weights = examples.frauds, examples.weights
        weights = np.where(frauds, weights[~frauds].sum() / frauds.sum(), weights)
        return fit(Examples(examples.inputs, frauds, weights), options)

    return fit_balanced


def _resampled(fit: Fit, *, keep_frauds: bool) -> Fit:
    """One class is kept as it is, and the other is drawn down or up to the same size."""

    def fit_resampled(examples: Examples, options: TrainingOptions) -> ScoreFunction:
        is_kept = examples.frauds == keep_frauds
        kept, others = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
        drawn = np.random.default_rng(options.seed).choice(others, len(kept), replace=len(kept) > len(others))
        return fit(examples.take(np.append(kept, drawn)), options)

    return fit_resampled


_plain_forest = partial(_forest, fraud_weight=1.0)

BASELINES = {
    OURS: Baseline("Cost-sensitive forest", _forest),
    "forest": Baseline("Plain forest", _plain_forest),
    "forest-balanced": Baseline("Balanced forest", _balanced(_plain_forest)),
    "forest-undersampled": Baseline("Undersampled forest", _resampled(_plain_forest, keep_frauds=True)),
    "forest-oversampled": Baseline("Oversampled forest", _resampled(_plain_forest, keep_frauds=False)),
    "logistic": Baseline("Logistic regression", _logistic),
    "logistic-weighted": Baseline("Weighted logistic regression", _balanced(_logistic)),
    "logistic-undersampled": Baseline("Undersampled logistic regression", _resampled(_logistic, keep_frauds=True)),
    "naive-bayes": Baseline("Naive Bayes", _naive_bayes),
    "gradient-boosting": Baseline("Gradient boosting", _gradient_boosting),
    "xgboost": Baseline("XGBoost", partial(_xgboost, largest_step=1)),
    "xgboost-weighted": Baseline("Weighted XGBoost", _balanced(_xgboost)),
    "lightgbm": Baseline("LightGBM", _lightgbm),
    "isolation-forest": Baseline("Isolation Forest", _isolation_forest),
}
