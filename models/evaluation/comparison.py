"""One model on one split: at 0.5, and at the threshold that costs least on the validation rows."""

import numpy as np
from msgspec import Struct
from sklearn.metrics import precision_recall_curve, roc_curve

from ...domain import Policy
from ..metrics import Outcome, measure
from ..options import TrainingOptions
from ..prepared import Prepared
from ..rows import Scored
from ..thresholds import sweep
from .rivals import RIVALS

_CURVE_POINTS = 200


class Line(Struct, frozen=True):
    x: list[float]
    y: list[float]


class ModelResult(Struct, frozen=True, kw_only=True):
    """All on the test rows."""

    name: str
    title: str
    threshold: float
    at_half: Outcome
    at_threshold: Outcome
    hindsight_threshold: float
    hindsight_cost: float
    """With the threshold chosen on the test rows themselves, which no deployment can do."""
    precision_by_recall: Line
    roc: Line


def fit_rival(name: str, data: Prepared, options: TrainingOptions) -> tuple[Scored, Scored]:
    """Its scores on the validation rows and on the test rows."""
    score = RIVALS[name].fit(data.examples.take(data.split.train), options)
    return data.scored(data.split.validation, score), data.scored(data.split.test, score)


def compare(name: str, test: Scored, policy: Policy) -> ModelResult:
    hindsight = sweep(test, policy)
    best = hindsight.cost.argmin()
    precision, recall, _ = precision_recall_curve(
        test.frauds, test.scores, sample_weight=test.weights, drop_intermediate=True
    )
    false_rate, true_rate, _ = roc_curve(test.frauds, test.scores, sample_weight=test.weights)
    return ModelResult(
        name=name,
        title=RIVALS[name].title,
        threshold=policy.threshold,
        at_half=measure(test, Policy(0.5), policy.costs),
        at_threshold=measure(test, policy),
        hindsight_threshold=float(hindsight.thresholds[best]),
        hindsight_cost=float(hindsight.cost[best]),
        precision_by_recall=_line(recall[::-1], precision[::-1]),
        roc=_line(false_rate, true_rate),
    )


def _line(x: np.ndarray, y: np.ndarray) -> Line:
    kept = np.unique(np.linspace(0, len(x) - 1, _CURVE_POINTS).astype(int))
    return Line(x[kept].tolist(), y[kept].tolist())
