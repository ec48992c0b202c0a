"""Matured traffic of the active model, in coarse blocks, so that evidence can gather for longer than a horizon.

At a low volume, one horizon holds too few frauds to prove even a saving of a fifth.
"""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from .settings import BUCKETS_PER_PERIOD
from .window import Window

_BLOCK_BUCKETS = 10 * BUCKETS_PER_PERIOD
_BLOCKS = 6


class History(Struct):
    binning: str = ""
    """The model and bins that the sums are for."""
    starts: list[int] = []
    sums: list[np.ndarray] = []
    """For each block, by quantity and bin."""

    def add(self, start: int, sums: np.ndarray) -> None:
        if self.starts and self.starts[-1] // _BLOCK_BUCKETS == start // _BLOCK_BUCKETS:
            self.sums[-1] = self.sums[-1] + sums
        else:
            self.starts, self.sums = [*self.starts, start][-_BLOCKS:], [*self.sums, sums][-_BLOCKS:]

    def before(self, window: Window) -> Window:
        """The window with the blocks as its first periods."""
        if not self.starts:
            return window
        by_period = np.concatenate([np.stack(self.sums, axis=1), window.by_period], axis=1)
        return replace(window, starts=np.append(self.starts, window.starts), by_period=by_period)
