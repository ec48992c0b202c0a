"""Platt scaling: a logistic curve from a model's scores to fraud probabilities.

A class-weighted forest ranks transactions well, but its scores overstate the chance of fraud. The curve is fitted to
the log-odds of the scores, on rows that the model was not fitted to.

Source: J. Platt, "Probabilistic Outputs for Support Vector Machines and Comparisons to Regularized Likelihood Methods",
1999.

Here every score is ten times too sure, in odds, so a score of 0.5 means about one fraud in eleven:

>>> random = np.random.default_rng(0)
>>> scores = random.uniform(0, 0.9, 50_000)
>>> frauds = random.random(50_000) < scores / (scores + 10 * (1 - scores))
>>> rows = LabelledScores(scores, frauds, amounts=np.ones(50_000), weights=np.ones(50_000), per_day=1000)
>>> fit_calibration(rows).probability(np.array([0.5])).round(2)
array([0.09])
"""

import numpy as np

from ...domain import Calibration
from ...domain.calibration import log_odds
from ..rows import LabelledScores

# A model that ranks no better than chance still gets a rising curve, so that a threshold keeps its meaning.
_LEAST_SLOPE = 1e-3
# Rows this close in log-odds are fitted as one, so that the fit is as quick for millions as for thousands.
_STEP = 1e-3


def fit_calibration(rows: LabelledScores) -> Calibration:
    """Platt's softened labels keep the fit finite when the scores separate the classes."""
    from sklearn.linear_model import LogisticRegression  # slow to load, and a backtest only sweeps thresholds

    steps = np.rint(log_odds(rows.scores) / _STEP).astype(np.intp)
    index = steps - steps.min()
    met = np.flatnonzero(np.bincount(index))
    odds = (met + steps.min()) * _STEP
    frauds, legitimate = (np.bincount(index, rows.weights * side)[met] for side in (rows.frauds, ~rows.frauds))
    positive = frauds * (frauds.sum() + 1) / (frauds.sum() + 2) + legitimate / (legitimate.sum() + 2)
    negative = frauds + legitimate - positive
    model = LogisticRegression(alpha=1e-6, solver="newton-cholesky", tol=1e-9)
    model.fit(np.tile(odds, 2)[:, None], np.repeat([1, 0], len(odds)), np.append(positive, negative))
    if len(odds) == 1 or model.coef_.item() < _LEAST_SLOPE:
        return Calibration(_LEAST_SLOPE, float(np.log(positive.sum() / negative.sum())))
    return Calibration(model.coef_.item(), np.asarray(model.intercept_).item())
