"""Bursts that no entity column shows: how much the number of frauds varies from one period to the next."""

import math
from itertools import pairwise
from statistics import median

import numpy as np
from msgspec import Struct

from .window import EXPOSURE, FRAUDS, TRANSACTIONS, Window

_MOST_PAIRS = 80


class Dispersion(Struct):
    mean: float = 1.0
    pairs: int = 0
    """The pairs of neighbouring periods that the mean rests on."""

    @property
    def value(self) -> float:
        """1 where chance explains the mean. Otherwise it errs high, since too low a value raises false flags."""
        error = math.sqrt(3 / self.pairs) if self.pairs else math.inf
        return self.mean * (1 + min(error, 0.5) / 2) if self.mean > 1 + 1.5 * error else 1.0

    def observe(self, window: Window) -> None:
        """Call once a period."""
        # How much of each period's fraud has shown itself, whether by verdict or by chargeback.
        rates = window.since[FRAUDS, 0] / np.maximum(window.since[EXPOSURE, 0], 1e-9)
        shown, everything = ((window.by_period[quantity] * rates).sum(axis=1) for quantity in (EXPOSURE, TRANSACTIONS))
        shown, frauds = shown / np.maximum(everything, 1e-9), window.by_period[FRAUDS].sum(axis=1)
        # Fraud may follow the clock or the volume. What either explains is a season, and no burst.
        sizes = np.append(window.starts[1:], window.end) - window.starts, window.by_period[TRANSACTIONS].sum(axis=1)
        measured, pairs = min(_between_neighbours(frauds, shown * size) for size in sizes)
        if pairs:
            # Each window is mostly the last one again, and brings one new pair.
            self.pairs = min(max(pairs, self.pairs + (len(frauds) >= 30)), _MOST_PAIRS)
            self.mean += (measured - self.mean) / (1 + max(self.pairs - pairs, 0))


def _between_neighbours(frauds: np.ndarray, exposure: np.ndarray) -> tuple[float, int]:
    """Only neighbours are compared, and each pair's part is capped, so a trend or one sudden change adds little."""
    squares = []
    for (first, second), (size, next_size) in zip(pairwise(frauds.tolist()), pairwise(exposure.tolist()), strict=True):
        total, share = first + second, size / max(size + next_size, 1e-9)
        if (variance := total * share * (1 - share)) >= 0.5:
            squares.append((first - share * total) ** 2 / variance)
    if len(squares) < 4:
        return 1.0, 0
    cap = 20 * max(median(squares), 0.45)
    return sum(min(square, cap) for square in squares) / len(squares), len(squares)
