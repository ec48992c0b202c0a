"""A file's rows as a stream of transactions: in time order, and looped if asked."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...datasets.io.arrow import whole
from ...datasets.table import PASS_MARK, Table
from ...domain import TauwatchError
from ...domain.times import DAY, HOUR, LATEST_TIME
from .options import Scenario

MAX_TRANSACTIONS = 200_000_000


@dataclass(frozen=True)
class Traffic:
    """Each transaction is a row of ``pool``, sent at a time of its own."""

    pool: Table
    """The file's rows, then any that scenarios made of them."""
    rows: NDArray[np.intp]
    times: NDArray[np.float64]
    rows_per_pass: int
    earlier: NDArray[np.intp]
    """Rows of the pool that are not sent, and come before all that are. They are in order of time."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def frauds(self) -> NDArray[np.bool_] | None:
        return None if self.pool.frauds is None else self.pool.frauds[self.rows]

    @property
    def history_since(self) -> float | None:
        return float(self.pool.times[self.earlier[0]]) if len(self.earlier) else None

    def table(self, positions: NDArray[np.intp]) -> Table:
        """The transactions at some places in the stream."""
        rows, times = self.rows[positions], self.times[positions]
        table = self.pool.take(rows)
        label_times = None if table.label_times is None else table.label_times + (times - table.times)
        return replace(table, times=times, label_times=label_times)

    def ids(self, positions: NDArray[np.intp]) -> list[str]:
        """The first pass keeps the file's ids. Later ones get "~2", "~3" and so on after them."""
        ids = replace(self.pool, columns=self.pool.columns.select([])).take(self.rows[positions]).ids()
        if len(self) == self.rows_per_pass:
            return ids
        passes = (positions // self.rows_per_pass + 1).tolist()
        return [id if number == 1 else f"{id}{PASS_MARK}{number}" for id, number in zip(ids, passes, strict=True)]

    def time_at(self, after: float | None) -> float:
        """So many seconds after the first transaction, or halfway through."""
        return float(self.times[0] + after if after is not None else (self.times[0] + self.times[-1]) / 2)

    def span_of(self, scenario: Scenario, usual: float = math.inf) -> tuple[float, float]:
        """When a scenario starts and ends. Without a duration of its own, it lasts for ``usual`` seconds."""
        start = self.time_at(scenario.after)
        return start, start + (scenario.duration or usual)


def in_time_order(table: Table, wanted: NDArray[np.bool_], passes: int) -> Traffic:
    rows = np.flatnonzero(wanted)
    if len(rows) * passes > MAX_TRANSACTIONS:
        raise TauwatchError(f"{passes:,} passes make more than the limit of {MAX_TRANSACTIONS:,} transactions")
    rows = rows[np.argsort(table.times[rows], kind="stable")]
    times, rows_per_pass = table.times[rows], len(rows)
    if passes > 1:
        period = loop_period(times[-1] - times[0], table.schema.has_calendar)
        rows, times = np.tile(rows, passes), (times + period * np.arange(passes)[:, None]).ravel()
    if times[-1] + 2 * table.schema.horizon > LATEST_TIME:
        raise TauwatchError("the traffic and its labels would run past the year 2106")
    earlier = np.flatnonzero(~wanted & (table.times <= times[0]))
    earlier = earlier[np.argsort(table.times[earlier], kind="stable")]
    return Traffic(contiguous(replace(table, history=None)), rows, times, rows_per_pass, earlier)


def loop_period(span: float, has_calendar: bool) -> float:
    """Whole weeks or days keep each row at its hour and weekday. A shorter file would leave them mostly empty."""
    unit = 7 * DAY if has_calendar and span > 6 * DAY else DAY if span > 0.75 * DAY else HOUR
    return unit * (math.floor(span / unit) + 1)


def contiguous(table: Table) -> Table:
    """Arrow joins a column's chunks anew for every `take`, so do it once."""
    columns = pa.Table.from_arrays(list(map(whole, table.columns.columns)), table.columns.column_names)
    return replace(table, columns=columns, own_ids=None if table.own_ids is None else whole(table.own_ids))
