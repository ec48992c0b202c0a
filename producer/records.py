"""A table's rows as the records that a replay sends."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..datasets.arrays import to_numpy, whole
from ..datasets.table import Table
from ..stream.transaction_wire import encode_transactions

# So few rows' Python objects stay in the processor's cache.
_ROWS_AT_ONCE = 512


def encode_rows(table: Table, ids: Sequence[str]) -> list[bytes]:
    columns = {name: _sliceable(whole(table.columns[name])) for name in table.columns.column_names}
    records: list[bytes] = []
    for first in range(0, len(table), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        values = {name: column[rows].tolist() for name, column in columns.items()}
        records += encode_transactions(ids[rows], table.times[rows].tolist(), values)
    return records


def _sliceable(column: pa.Array) -> Any:
    """As the kind of array that gives Python values soonest."""
    if pa.types.is_dictionary(column.type):
        return np.array([*column.dictionary.to_pylist(), None], object)[to_numpy(column.indices, -1)]
    return to_numpy(column) if pa.types.is_floating(column.type) else column
