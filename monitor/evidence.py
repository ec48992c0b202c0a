"""Evidence that can be looked at any number of times.

Each test is a Poisson likelihood ratio, whose mean is at most 1 while nothing is wrong. Adding it up over every
period in which a change might have begun gives a Shiryaev-Roberts e-detector, which passes ``LIMIT`` by chance
about once in that many periods at most.
"""

import math

import numpy as np

LIMIT = math.log(1000)
SLIDE_LIMIT = math.log(50)
"""For the rare times when the scores already show a slide. One harmless look-alike in 50 may pass it."""

_MORE = np.array([1.25, 2, 4, 10])[:, None, None]
_FEWER = 1 / _MORE


def more_than(seen: np.ndarray, expected: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    """The log of the evidence that the true mean is above ``expected``, for tables of starts by candidates."""
    return _mixture(seen, expected, dispersion, _MORE)


def fewer_than(seen: np.ndarray, expected: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    return _mixture(seen, np.maximum(expected, 0), dispersion, _FEWER)


def log_sum(logs: np.ndarray, axis: int = 0) -> np.ndarray:
    top = logs.max(axis=axis, keepdims=True)
    return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


def gamma_interval(mean: float, variance: float) -> tuple[float, float]:
    """The central 90% of a skewed positive quantity, by the Wilson-Hilferty cube root."""
    if mean <= 0 or variance <= 0:
        return max(mean, 0.0), max(mean, 0.0)
    spread = min(variance / mean**2, 4.0) / 9
    low, high = (mean * max(1 - spread + z * math.sqrt(spread), 0.0) ** 3 for z in (-1.645, 1.645))
    return low, high


def _mixture(seen: np.ndarray, expected: np.ndarray, dispersion: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    return log_sum((seen * np.log(ratios) - (ratios - 1) * expected) / dispersion) - math.log(len(ratios))
