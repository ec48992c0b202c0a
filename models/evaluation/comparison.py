"""One model on one split: at 0.5, and at the threshold that costs least on the validation rows."""

import dataclasses

import numpy as np
from msgspec import Struct
from sklearn.metrics import precision_recall_curve, roc_curve

from ...domain import Policy, TauwatchError
from ..options import TrainingOptions
from ..rows import LabelledScores
from ..thresholds.selection import sweep
from ..training.data import Prepared
from .baselines import BASELINES
from .metrics import Metrics, measure

_CURVE_POINTS = 150


class Line(Struct, frozen=True):
    x: list[float]
    y: list[float]


class ModelResult(Struct, frozen=True, kw_only=True):
    """All on the test rows."""

    name: str
    title: str
    threshold: float
    at_half: Metrics
    at_threshold: Metrics
    hindsight_threshold: float
    hindsight_cost: float
    """With the threshold chosen on the test rows themselves, which no deployment can do."""
    precision_by_recall: Line
    roc: Line


def fit_rival(name: str, data: Prepared, options: TrainingOptions) -> tuple[LabelledScores, LabelledScores]:
    """Its scores on the validation rows and on the test rows."""
    score = BASELINES[name].fit(data.examples.take(data.split.train), options)
    # Whichever learner was asked for, a rival's threshold is chosen in the same way.
    data = dataclasses.replace(data, scale="forest")
    parts = data.scored(data.split.validation, score), data.scored(data.split.test, score)
    if not all(np.isfinite(part.scores).all() for part in parts):
        raise TauwatchError("it gives no scores on these features")
    return parts


def compare(name: str, test: LabelledScores, policy: Policy) -> ModelResult:
    hindsight = sweep(test, policy)
    best = hindsight.cost.argmin()
    precision, recall, _ = precision_recall_curve(
        test.frauds, test.scores, sample_weight=test.weights, drop_intermediate=True
    )
    false_rate, true_rate, _ = roc_curve(test.frauds, test.scores, sample_weight=test.weights)
    precision, recall = precision[::-1], recall[::-1]
    on_pr, on_roc = _corners(recall), _corners(true_rate)
    return ModelResult(
        name=name,
        title=BASELINES[name].title,
        threshold=policy.threshold,
        at_half=measure(test, Policy(0.5), policy.costs),
        at_threshold=measure(test, policy),
        hindsight_threshold=float(hindsight.thresholds[best]),
        hindsight_cost=float(hindsight.cost[best]),
        precision_by_recall=Line(recall[on_pr].tolist(), precision[on_pr].tolist()),
        roc=Line(false_rate[on_roc].tolist(), true_rate[on_roc].tolist()),
    )


def _corners(recall: np.ndarray) -> np.ndarray:
    """Enough points to draw a curve: both ends of the step at each of evenly spaced recalls."""
    after = np.searchsorted(recall, np.linspace(0, 1, _CURVE_POINTS))
    return np.unique(np.concatenate([after - 1, after, [len(recall) - 1]]).clip(0, len(recall) - 1))
