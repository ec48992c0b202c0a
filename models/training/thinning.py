"""Fitting to fewer rows, thinned where they teach least.

Nearly all legitimate rows lie far from any fraud. A small pilot model finds those that do not, and they are all kept.
The rest are sampled, each standing for those left out, so the weight on either side of a split stays unbiased.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..rows import Examples

Chances = NDArray[np.float64]

_EASY_ROWS = 20_000
_EASY_ROWS_PER_FRAUD = 10


def chances_of_keeping(frauds: NDArray[np.bool_], difficulty: Callable[[Chances], NDArray[np.float64]]) -> Chances:
    """``difficulty`` fits the pilot to rows kept at the given chances. A row that it rates 1 or more is always kept."""
    easy_share = max(_EASY_ROWS, _EASY_ROWS_PER_FRAUD * frauds.sum()) / len(frauds)
    if easy_share >= 1:
        return np.ones(len(frauds))
    chances = np.where(frauds, 1.0, easy_share)
    return np.minimum(1, chances + difficulty(chances))


def kept_rows(chances: Chances, random: np.random.Generator) -> NDArray[np.intp]:
    return np.flatnonzero(random.random(len(chances)) < chances)


def thinned(examples: Examples, chances: Chances, random: np.random.Generator) -> Examples:
    rows = kept_rows(chances, random)
    return Examples(examples.inputs[rows], examples.frauds[rows], examples.weights[rows] / chances[rows])
