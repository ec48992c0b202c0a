"""How much more the frauds vary than independent ones would.

Ten frauds on one stolen card are one piece of evidence, not ten. The dispersion of a sum is its variance over its
mean: Σc²/Σc over the cards, where c is what each card adds. Weighing frauds by their amounts works the same way.
"""

from typing import NamedTuple

import numpy as np

from ..domain import Costs
from ..domain.compiling import compiled
from .cases import Cases
from .views import BINS

# An entity with hundreds of frauds is a merchant or a country, whose frauds are steady and no burst.
_MOST = 30.0
_PRIOR_FRAUDS = 2


class Bursts(NamedTuple):
    by_entity: float
    """The dispersion of the number of frauds that shared entities explain."""
    frauds: float
    """The dispersion of the number of frauds."""
    money: np.ndarray
    """At [i, j], the dispersion of what alerts would gain on the frauds in bins i to j - 1, or j to i - 1."""


def measure_bursts(cases: Cases, first: int, end: int, costs: Costs, over_time: float) -> Bursts:
    """From the frauds in a range of buckets, and the dispersion of their counts over time."""
    buckets = cases["bucket"]
    places = np.flatnonzero(cases["is_fraud"] & (buckets >= first) & (buckets < end) & (cases["risk"] >= 0))
    entities = cases["entity"][places]
    # The id fixes the order within an entity, and with it the rounding of the sums.
    order = np.argsort(entities.astype(np.uint64) << np.uint64(32) | cases["id"][places] & np.uint64(2**32 - 1))
    places = places[order]
    gains = costs.of_missing(cases["money"][places]) + costs.fp
    squares, products, sums = _entity_sums(entities[order], cases["risk"][places], gains)

    count, typical = len(places), costs.fn + costs.fp
    measured = (squares + _PRIOR_FRAUDS) / (count + _PRIOR_FRAUDS)
    by_entity = min(measured, _MOST)
    frauds = max(by_entity, over_time)
    prior = _PRIOR_FRAUDS * (sums.sum() + typical) / (count + 1)
    overall = (products.sum() + _PRIOR_FRAUDS * typical**2) / (sums.sum() + _PRIOR_FRAUDS * typical)
    below, corner = np.append(0, sums.cumsum()), np.zeros((BINS + 1, BINS + 1))
    corner[1:, 1:] = products.cumsum(axis=0).cumsum(axis=1)
    within = corner.diagonal()[:, None] + corner.diagonal() - 2 * corner
    money = (within + prior * overall) / (np.abs(below[:, None] - below) + prior)
    return Bursts(by_entity, frauds, money * frauds / measured)


@compiled
def _entity_sums(entities: np.ndarray, bins: np.ndarray, gains: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Over entities: the squared count, the products of the gains in each two bins, and the gain in each bin."""
    squares, products, sums = 0.0, np.zeros((BINS, BINS)), np.zeros(BINS)
    own, touched, used, count = np.zeros(BINS), np.zeros(BINS, np.int64), 0, 0
    for row in range(len(bins)):
        if own[bins[row]] == 0:
            touched[used] = bins[row]
            used += 1
        own[bins[row]] += gains[row]
        count += 1
        if entities[row] == 0 or row + 1 == len(bins) or entities[row + 1] != entities[row]:
            for one in range(used):
                for other in range(used):
                    products[touched[one], touched[other]] += own[touched[one]] * own[touched[other]]
            for one in range(used):
                sums[touched[one]] += own[touched[one]]
                own[touched[one]] = 0
            squares, used, count = squares + count * count, 0, 0
    return squares, products, sums
