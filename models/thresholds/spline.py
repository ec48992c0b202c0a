"""Logistic regression on one input, as a rising line that bends only as far as the labels ask.

The line is straight between evenly spaced points, and each change of slope is penalised. It is a P-spline of degree 1:
Eilers and Marx, "Flexible smoothing with B-splines and penalties", Statistical Science 11(2), 1996.

>>> places = np.linspace(-2, 2, 9)
>>> rates = logistic(np.maximum(places, 3 * places))
>>> fit_rising(places, 1e6 * rates, 1e6 * (1 - rates), at=np.array([-2, 2])).log_odds.round(1)
array([-2.,  6.])
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...domain.calibration import logistic

Floats = NDArray[np.float64]

# A model that ranks no better than chance still gets a rising curve, so that a threshold keeps its meaning.
_LEAST_SLOPE = 1e-3
_SPACING = 1.0
_BEND = 0.35
"""The usual change of slope from one stretch to the next, before any label."""


class Fit(NamedTuple):
    log_odds: Floats
    loss: float
    """The negative log-likelihood, with the penalty."""


def fit_rising(places: Floats, positive: Floats, negative: Floats, at: Floats) -> Fit:
    """The log-odds ``at`` some places, given the weight of each class at each of ``places``."""
    from scipy.optimize import minimize  # slow to load, and a backtest only sweeps thresholds

    centre = float(np.average(places, weights=positive))
    starts = np.arange(np.floor(places.min()), places.max() + 1e-9, _SPACING)

    def stretches(places: Floats) -> Floats:
        """A constant, and how much of each stretch lies between the centre and a place. The outer two have no end."""
        low, high = np.append(-np.inf, starts[1:]), np.append(starts[1:], np.inf)
        return np.column_stack([np.ones(len(places)), places[:, None].clip(low, high) - np.clip(centre, low, high)])

    basis, total = stretches(places), positive + negative
    bends = np.diff(np.eye(basis.shape[1])[1:], axis=0) / _BEND

    def loss(terms: Floats) -> tuple[float, Floats]:
        line, bent = basis @ terms, bends @ terms
        value = total @ np.logaddexp(0, line) - positive @ line + bent @ bent / 2
        return float(value), (total * logistic(line) - positive) @ basis + bent @ bends

    bounds = [(None, None), *[(_LEAST_SLOPE, None)] * len(starts)]
    best = minimize(loss, np.append(0, np.ones(len(starts))), jac=True, bounds=bounds, tol=1e-12)
    return Fit(stretches(at) @ best.x, best.fun)
