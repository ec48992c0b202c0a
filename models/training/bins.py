"""Cut points for the learners that split on histograms.

Their own are quantiles of all rows, so a tail of under 0.4% is one bin, though most frauds may lie in it. Half of these
are quantiles of the frauds. A learner is fitted to bin numbers, and its thresholds are then turned back into values.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..rows import Examples
from ..trees.nodes import LEAF

MOST_BINS = 255
"""scikit-learn's limit."""
_SAMPLE_ROWS = 100_000


@dataclass(frozen=True)
class Bins:
    cuts: list[NDArray[np.float32]]
    """For each input, in rising order. A value's bin is the number of cuts below it."""

    @classmethod
    def of(cls, examples: Examples) -> Self:
        frauds = examples.inputs[examples.frauds]
        sample = examples.inputs[:: 1 + len(examples.inputs) // _SAMPLE_ROWS]
        return cls([_cuts(*map(_known, columns)) for columns in zip(sample.T, frauds.T, strict=True)])

    def numbers(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """A missing value stays missing."""
        numbers = np.array(inputs, order="F")
        for column, cuts in zip(numbers.T, self.cuts, strict=True):
            np.copyto(column, np.searchsorted(cuts, column), where=~np.isnan(column))
        return numbers

    def with_values(self, model: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The arrays of a model of bin numbers, as those of one that divides the inputs themselves in the same way."""
        values = np.full((len(self.cuts), MOST_BINS + 1), np.inf, np.float32)
        values[:, 0] = -np.inf
        for row, cuts in zip(values, self.cuts, strict=True):
            row[1 : len(cuts) + 1] = cuts
        features = model["feature"]
        bins_on_the_left = np.floor(model["threshold"]).clip(-1, MOST_BINS - 1).astype(np.intp) + 1
        thresholds = np.where(features == LEAF, np.float32(0), values[features, bins_on_the_left])
        # A model's bounds, of which these have none, must be of the same type as its thresholds.
        return model | {"threshold": thresholds} | ({"bound": np.empty(0, np.float32)} if "bound" in model else {})


def _known(column: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.sort(column[~np.isnan(column)])


def _cuts(sample: NDArray[np.float32], frauds: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each lies midway between two neighbouring values."""
    values = np.union1d(sample, frauds)
    above = np.arange(1, len(values))
    if len(values) > MOST_BINS:
        marks = _quantiles(frauds, MOST_BINS // 2)
        # Below each mark, and above the greatest fraud.
        of_frauds = np.union1d(np.searchsorted(values, marks), np.searchsorted(values, frauds[-1:], "right"))
        of_all = np.searchsorted(values, _quantiles(sample, MOST_BINS - len(of_frauds)))
        above = np.intersect1d(above, np.append(of_frauds, of_all[1:]))
    low, high = values[above - 1], values[above]
    middle = low / 2 + high / 2
    return np.where((low <= middle) & (middle < high), middle, low)


def _quantiles(ordered: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """The least value of each of so many equal parts."""
    return ordered[np.arange(count) * len(ordered) // count] if len(ordered) else ordered
