"""Made-up transactions with daily and weekly seasons, the same for the same seed."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...domain import TauwatchError
from ...domain.calendar import weekday
from ...domain.times import DAY, HOUR
from ..history import with_history
from ..io.arrow import from_numpy
from ..io.parquet import memory_table
from ..read import read_raw_table
from ..table import Table
from .card_payments import CARDS_START
from .draw import Draw
from .presets import PRESETS

_CHUNK_ROWS = 65_536
_WEEKDAY_VOLUME = np.array([0.92, 0.92, 0.95, 1.0, 1.15, 1.2, 0.86])


def synthetic_table(
    rows: int, seed: int = 0, shape: str = "cards", days: float | None = None, fraud_rate: float | None = None
) -> Table:
    """What ``read_table`` makes of the file that ``tauwatch synth`` writes."""
    chunks = synthetic_chunks(rows, seed, shape, days, fraud_rate)
    return with_history(read_raw_table(memory_table("the synthetic table", pa.concat_tables(chunks))))


def synthetic_chunks(
    rows: int, seed: int = 0, shape: str = "cards", days: float | None = None, fraud_rate: float | None = None
) -> Iterator[pa.Table]:
    """The rows in time order, in chunks. ``shape`` names a preset, which has a default span and fraud rate."""
    if shape not in PRESETS:
        raise TauwatchError(f"{shape!r} is not a preset: choose from {', '.join(PRESETS)}")
    columns, usual_days, usual_rate = PRESETS[shape]
    span = (days or usual_days) * DAY
    edges = np.linspace(0, span, int(span // HOUR) + 2)
    volume = _volume(edges[:-1])
    share_before = np.concatenate([[0], np.cumsum(volume)]) / volume.sum()
    # Fraud sleeps less than shoppers do, so its rate is higher at night.
    risk = volume**-0.5 / np.average(volume**-0.5, weights=volume)
    risk *= (rate := usual_rate if fraud_rate is None else fraud_rate)
    per_day = rows * DAY / span

    random = np.random.default_rng(seed)
    for first in range(0, rows, _CHUNK_ROWS):
        size = min(_CHUNK_ROWS, rows - first)
        shares = (first + size * np.sort(random.random(size))) / rows
        frauds = random.random(size) < risk[np.searchsorted(share_before[1:-1], shares)]
        seconds = np.interp(shares, share_before, edges)
        drawn = columns(Draw(random, seconds, frauds, first, per_day, per_day * rate, seed))
        arrays = [from_numpy(values) if isinstance(values, np.ndarray) else values for values in drawn.values()]
        yield pa.Table.from_arrays(arrays, names=list(drawn))


def _volume(seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    daily = 1 - 0.8 * np.cos(2 * np.pi * (seconds - 3 * HOUR) / DAY)
    return daily * _WEEKDAY_VOLUME[weekday(seconds + CARDS_START)]
