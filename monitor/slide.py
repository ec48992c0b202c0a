"""The sign of fraud that has learnt to pass: scores go missing above the threshold, and turn up just under it.

It needs no labels and proves nothing. It says where and since when to look, days before chargebacks could.
"""

from typing import NamedTuple

import numpy as np

from .window import EXPOSURE, FRAUDS, TRANSACTIONS, Window

_EARLIEST = 3
"""The periods needed before a start, to say what is usual."""
_EACH_SIGN = 1.5
"""In standard errors."""
_CHANCE = 4.5
"""The log of the odds against a slide before any sign of one."""


class Slide(NamedTuple):
    start: int
    """A bucket."""
    frauds: np.ndarray
    """By bin, how many would have slid there since then."""
    odds: float
    """A logarithm."""


def find_slide(window: Window) -> Slide | None:
    # The highest threshold of the window is the one that was dodged, even if it has been lowered since.
    counts, cut, burstiness = window.since[TRANSACTIONS], window.passed_bins, window.bursts.frauds
    if len(counts) <= _EARLIEST or cut < 2:
        return None
    after, before = counts[_EARLIEST:], counts[0] - counts[_EARLIEST:]
    by_volume = after.sum(axis=1) / before.sum(axis=1)
    by_time = (window.end - window.starts[_EARLIEST:]) / (window.starts[_EARLIEST:] - window.starts[0])

    # Frauds may follow the clock or the volume, so they are missing only if they are by both measures.
    rates = np.minimum(window.since[FRAUDS, 0, cut:] / (window.since[EXPOSURE, 0, cut:] + 1), 1)
    scale = np.minimum(by_volume, by_time)
    due = scale * (before[:, cut:] * rates).sum(axis=1)
    missing = due - (after[:, cut:] * rates).sum(axis=1)
    missing_z = missing / np.sqrt(burstiness * (due + 1) * (1 + scale))
    if missing_z.max() < _EACH_SIGN:
        return None

    # Bands reach down from the threshold, and never into the lowest bin. A slide fills one with what went missing.
    usual = (before[:, 1:cut] * by_volume[:, None])[:, ::-1]
    extra = after[:, 1:cut][:, ::-1] - usual
    band_extra, band_usual = extra.cumsum(axis=1), usual.cumsum(axis=1)
    slid = np.clip(band_extra, 0, np.maximum(missing[:, None], 0))
    extra_z = slid / np.sqrt((band_usual + slid * burstiness / 2 + 1) * (1 + by_volume[:, None]))
    signs = (missing_z[:, None] >= _EACH_SIGN) & (extra_z >= _EACH_SIGN)
    odds = np.where(signs, (missing_z[:, None] ** 2 + extra_z**2) / 2 - _CHANCE, -np.inf)
    start, band = np.unravel_index(odds.argmax(), odds.shape)
    if not signs[start, band]:
        return None

    # The missing frauds fill the extra transactions from the threshold down, a little past the clearest band.
    filled = (np.maximum(extra[start], 0) * (np.arange(cut - 1) <= band + 1)).cumsum()
    frauds = np.zeros(counts.shape[1])
    frauds[1:cut] = np.diff(np.minimum(filled, missing[start]), prepend=0)[::-1]
    return Slide(int(window.starts[start + _EARLIEST]), frauds, float(odds[start, band]))
