"""Round thresholds on a scale of any kind: those that the monitor prices, and the one that is chosen."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np
from numpy.typing import NDArray

from ...domain import Policy
from ...domain.calibration import log_odds
from ...domain.policy import USUAL_CANDIDATES

# In log-odds of fraud, for a forest that breaks even at a score of 0.1 and whose calibration has this slope.
_FROM_BREAK_EVEN = 2.25 * (log_odds(USUAL_CANDIDATES) - log_odds(0.1))
_MOST_ALERTS = 0.3
"""The share of rows that the lowest candidate alerts on."""
_NEAREST_TO_AN_END = 0.1


def candidate_scores(policy: Policy, scores: NDArray[np.float64]) -> tuple[float, ...]:
    """They lie around break-even as a forest's do: above it by their log-odds, and below it by their alerts.

    Frauds are too few down there to trust the calibration, and new fraud goes where the traffic is.
    """
    calibration, (distinct, counts) = policy.calibration, np.unique(scores, return_counts=True)
    low, high = calibration.log_odds(distinct[[0, -1]] if len(distinct) > 1 else calibration.bounds)
    margin = _NEAREST_TO_AN_END * (high - low)
    even = float(np.clip(math.log(policy.costs.fp / policy.costs.fn), low + margin, high - margin))
    # Those that would lie past the highest score crowd under it.
    exact = calibration.score_at(even - (high - even) * np.expm1(-_FROM_BREAK_EVEN.clip(0) / (high - even)))
    if len(distinct) > 1:
        rarity = -np.log(counts[::-1].cumsum()[::-1] / len(scores))
        at_even = float(np.interp(calibration.score_at(even), distinct, rarity))
        shares = _FROM_BREAK_EVEN[lower := _FROM_BREAK_EVEN < 0] / _FROM_BREAK_EVEN[0]
        lowest = min(-math.log(_MOST_ALERTS), at_even / 2)
        exact[lower] = np.interp(at_even + shares * (lowest - at_even), rarity, distinct)
    # Each is rounded within its own stretch, so that they stay in order.
    edges = np.concatenate([[1.5 * exact[0] - exact[1] / 2], (exact[:-1] + exact[1:]) / 2, exact[-1:]])
    edges = edges.clip(*calibration.bounds).tolist()
    return tuple(map(roundest, exact.tolist(), edges[:-1], edges[1:], strict=True))


def round_threshold(threshold: float, scores: NDArray[np.float64]) -> float:
    """The roundest that alerts on the same of ``scores``."""
    passed, alerted = scores[scores < threshold], scores[scores >= threshold]
    return roundest(threshold, passed.max(), alerted.min()) if len(passed) and len(alerted) else threshold


def roundest(value: float, above: float, up_to: float) -> float:
    """Of the numbers in a range around ``value`` that have the fewest digits, the nearest.

    >>> roundest(742.3, 742, 743), roundest(0.0004321, 0.0004, 0.00044), roundest(-0.2, -0.7, 0.4)
    (743.0, 0.00043, -0.2)
    """
    exact = Decimal(value)
    for digits in range(16):
        unit = Decimal(1).scaleb(exact.adjusted() - digits)
        around = (float(exact.quantize(unit, way)) for way in (ROUND_FLOOR, ROUND_CEILING))
        if fitting := [number for number in around if above < number <= up_to]:
            return min(fitting, key=lambda number: abs(number - value))
    return value
