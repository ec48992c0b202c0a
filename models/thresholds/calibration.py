"""A smooth, rising curve from a model's scores to fraud probabilities, fitted on rows that the model has not seen.

Platt scaling (1999) fits a straight line in log-odds. The sure frauds at the top then set its slope, and it can be off
by a factor of two at break-even, where it matters. So the line may bend: see `spline`. A forest's is drawn against the
log-odds of its scores. For other scales, it is drawn against whichever of a few transformations fits best.

Here every score is ten times too sure, in odds, so a score of 0.5 means about one fraud in eleven:

>>> random = np.random.default_rng(0)
>>> scores = random.uniform(0, 0.9, 50_000)
>>> frauds = random.random(50_000) < scores / (scores + 10 * (1 - scores))
>>> rows = LabelledScores(scores, frauds, amounts=np.ones(50_000), weights=np.ones(50_000), per_day=1000)
>>> fit_calibration(rows).probability(np.array([0.5])).round(2)
array([0.09])
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from ...domain import Calibration
from ...domain.calibration import log_odds
from ..rows import LabelledScores
from .spline import fit_rising

Floats = NDArray[np.float64]

# Rows this close in log-odds are fitted as one, so that the fit is as quick for millions as for thousands.
_STEP = 1e-2
_KNOTS_PER_AXIS = 24
_WIDEST = 20.0
_RANK_STRETCH = 2
"""Against ranks the curve turns sharply where the frauds begin, so it gets more room to bend."""
_PAST_THE_SCORES = 2.0
"""In log-odds, how far the curve goes on from the last score that was seen to the end of the scale."""


def fit_calibration(rows: LabelledScores) -> Calibration:
    scores, index, counts = np.unique(rows.scores, return_inverse=True, return_counts=True)
    low, high = _bounds(scores, rows.scale == "any")
    axes = [log_odds(scores)] if rows.scale == "forest" else _axes(scores, counts)
    knots = np.unique(np.concatenate([_spaced(axis) for axis in axes]))
    fits = (fit_rising(*_classes(rows, axis[index]), at=axis[knots]) for axis in axes)
    scores, odds = scores[knots], min(fits, key=lambda fit: fit.loss).log_odds
    # Neighbours can be too close for their log-odds to differ.
    rising = np.append(True, np.diff(np.maximum.accumulate(odds)) > 0)
    ends = (low, float(odds[0]) - _PAST_THE_SCORES), (high, float(odds.max()) + _PAST_THE_SCORES)
    pairs = dict([*ends, *zip(scores[rising].tolist(), odds[rising].tolist(), strict=True)])
    return Calibration(knots=tuple(sorted(pairs.items())))


def _axes(scores: Floats, counts: NDArray[np.intp]) -> list[Floats]:
    """The distinct scores as log-odds, if they were ranks, or probabilities in some unit, or log-odds in some unit."""
    below = counts.cumsum() - counts / 2
    axes = [_RANK_STRETCH * np.log(below / (counts.sum() - below))]
    if len(scores) > 2:
        shares = (scores - scores[0]) / np.ptp(scores)
        odds = logit(scores if scores[0] >= 0 and scores[-1] <= 1 else shares)
        # The ends may be infinite.
        axes += odds.clip(odds[1] - 1, odds[-2] + 1).clip(-_WIDEST, _WIDEST), shares * _WIDEST
    return axes


def _spaced(axis: Floats) -> NDArray[np.intp]:
    """Indexes that include both ends."""
    marks = np.linspace(axis[0], axis[-1], _KNOTS_PER_AXIS)
    return np.searchsorted(axis, marks).clip(max=len(axis) - 1)


def _classes(rows: LabelledScores, places: Floats) -> tuple[Floats, Floats, Floats]:
    """The distinct places, and each class's weight there. Platt's softened labels keep a fit finite."""
    steps = np.rint(places / _STEP).astype(np.intp)
    index = steps - steps.min()
    met = np.flatnonzero(np.bincount(index))
    frauds, legitimate = (np.bincount(index, rows.weights * side)[met] for side in (rows.frauds, ~rows.frauds))
    positive = frauds * (frauds.sum() + 1) / (frauds.sum() + 2) + legitimate / (legitimate.sum() + 2)
    return np.multiply(met + steps.min(), _STEP), positive, frauds + legitimate - positive


def _bounds(scores: Floats, is_any_scale: bool) -> tuple[float, float]:
    """An unknown scale is taken to reach as far again as the scores do, and to stay positive if they are."""
    low, high = float(scores[0]), float(scores[-1])
    if not is_any_scale or 0 <= low <= high <= 1:
        return 0.0, 1.0
    span = high - low or abs(high)
    return 0.0 if low >= 0 else low - span, high + span
