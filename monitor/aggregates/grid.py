"""The candidate thresholds, and the risk bins between them. Candidate j is the lower edge of bin j + 1."""

import numpy as np

from ...domain.policy import USUAL_CANDIDATES, Policy
from ...util.jit import compiled

BINS = len(USUAL_CANDIDATES) + 1

ZONE_OF_BIN = np.searchsorted([1, 4, 7, 10, 13, 16, 19, 23, 28], np.arange(BINS), side="right")
"""A zone is a few neighbouring bins, for what one bin holds too few transactions to show."""
ZONES = int(ZONE_OF_BIN[-1]) + 1
_IN_ZONE = np.eye(ZONES)[ZONE_OF_BIN]
SCORE_OF_ZONE = np.append(0, USUAL_CANDIDATES) @ _IN_ZONE / _IN_ZONE.sum(axis=0)
"""On a forest's scale."""


def candidate_thresholds(policy: Policy) -> np.ndarray:
    """The model's own grid, in which the present threshold replaces the nearest candidate."""
    grid = np.array(policy.candidates)
    grid[np.abs(grid - policy.threshold).argmin()] = policy.threshold
    return np.sort(grid)  # on a narrow scale, the highest candidates can be equal


@compiled
def risk_bins(risks: np.ndarray, grid: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Each row's bin, or -1 where it is not wanted."""
    bins = np.zeros(len(risks), np.int32)
    for row in range(len(risks)):
        if not wanted[row]:
            bins[row] = -1
        elif risks[row] >= grid[0]:
            below = 0
            for candidate in range(BINS - 1):
                below += risks[row] >= grid[candidate]
            bins[row] = below
    return bins


def by_zone(by_bin: np.ndarray) -> np.ndarray:
    """Sums along the last axis."""
    return by_bin @ _IN_ZONE


def correlation(width: float, rough: float = 0.0) -> np.ndarray:
    """Between bins, for a quantity that is smooth over ``width`` of them but for a ``rough`` share of its variance."""
    places = np.append(-4, np.arange(1, BINS))  # what the model cannot see at all says little of the next bin
    return (1 - rough) * np.exp(-0.5 * ((places[:, None] - places) / width) ** 2) + rough * np.eye(BINS)
