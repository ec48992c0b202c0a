"""Simulated delays of labels, for files that do not say when theirs came. Each draw follows from a seed and an id."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from ..domain import TauwatchError
from ..domain.schema import month_seconds
from ..domain.times import HOUR, format_duration

_SPREAD = 0.6
"""Of the logarithm of a delay."""
_LONGEST_MEDIAN = 0.9
_NORMAL = NormalDist()


def usual_delay(horizon: float) -> float:
    """The median delay of a chargeback, unless another is asked for."""
    return month_seconds(horizon) / 3


def chargeback_delays(ids: NDArray[np.uint64], seed: int, horizon: float, median: float | None) -> NDArray[np.float64]:
    if median is not None and not 0 < median <= _LONGEST_MEDIAN * horizon:
        raise TauwatchError(
            f"simulated chargebacks come within the horizon of {format_duration(horizon)}, so their median delay "
            f"must be above 0 and at most {format_duration(_LONGEST_MEDIAN * horizon)}"
        )
    return _lognormal(uniform(ids, 2 * seed), median or usual_delay(horizon), horizon)


def chargeback_times(
    ids: NDArray[np.uint64],
    times: NDArray[np.float64],
    label_times: NDArray[np.float64] | None,
    seed: int,
    horizon: float,
    median: float | None,
) -> NDArray[np.float64]:
    """When some frauds become known: at their own label times, where they have any."""
    simulated = times + chargeback_delays(ids, seed, horizon, median)
    return (
        simulated if label_times is None else np.where(np.isnan(label_times), simulated, np.maximum(label_times, times))
    )


def review_delays(ids: NDArray[np.uint64], seed: int, horizon: float) -> NDArray[np.float64]:
    return _lognormal(uniform(ids, 2 * seed + 1), min(4 * HOUR, horizon / 6), horizon)


def uniform(ids: NDArray[np.uint64], seed: int | tuple[int, int]) -> NDArray[np.float64]:
    """The ids are hashes already. Multiplying spreads the seed over their high bits."""
    key = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
    return (((ids ^ key) * (key | np.uint64(1)) >> np.uint64(12)) + 0.5) / 2**52


def _lognormal(draws: NDArray[np.float64], median: float, horizon: float) -> NDArray[np.float64]:
    """Cut off just short of the horizon, with the given median after the cut."""
    longest = 0.999 * horizon
    # Search for the cut's place on the normal curve.
    low, high = -8.0, 40.0
    for _ in range(60):
        cut = (low + high) / 2
        too_long = longest * np.exp(_SPREAD * (_NORMAL.inv_cdf(_NORMAL.cdf(cut) / 2) - cut)) > median
        low, high = (cut, high) if too_long else (low, cut)
    normal = np.fromiter(map(_NORMAL.inv_cdf, (draws * _NORMAL.cdf(low)).tolist()), np.float64)
    return longest * np.exp(_SPREAD * (normal - low))
