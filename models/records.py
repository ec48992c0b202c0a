"""Dicts and DataFrames as transactions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..domain import BadRecord, Schema, TauwatchError, Transactions
from ..domain.calendar import zone
from ..domain.columns import as_numbers, as_text, to_transactions, unscorable
from ..domain.times import CALENDAR_STARTS, parse_time

if TYPE_CHECKING:
    import pandas as pd

    from ..datasets import Table

Record = Mapping[str, Any]
Keys = list[list[str] | None]
"""The cards and the merchants, where a model with history has them. "" is a missing one."""
_NUMBERS = frozenset({int, float, bool, type(None), np.float64})
_TEXTS = _NUMBERS | {str}


def from_dicts(records: Sequence[Record], schema: Schema) -> tuple[Transactions, Keys]:
    """Dicts are read as a DataFrame is. Those that a topic could hold need no parsing, and so are spared its cost."""
    # A DataFrame would fill a field that only some records lack with missing values.
    needed = {name for name in schema.inputs if isinstance(records[0], Mapping) and name in records[0]}
    for row, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise BadRecord(f"row {row} is a {type(record).__name__}: give dicts, or a pandas DataFrame")
        if not needed <= record.keys():
            raise BadRecord(f"row {row} has no field {min(needed - record.keys())!r}; write None for a missing value")
    names = schema.history_keys
    has_all = len(needed) == len(schema.inputs) and all(name in records[0] for name in names if name)
    if has_all and (times := _plain_times(records, schema)) is not None:
        columns = _DictColumns(records)
        with suppress(OverflowError):
            if columns.are_plain(schema) and not unscorable(found := to_transactions(columns, schema, times), schema):
                return found, [[as_text(key) or "" for key in columns.values(name)] if name else None for name in names]
    import pandas as pd

    return from_frame(pd.DataFrame(list(map(dict, records)), dtype=object), schema)


def from_frame(frame: pd.DataFrame, schema: Schema) -> tuple[Transactions, Keys]:
    """The frame is read as a file is, but for its ids and labels, which have no bearing on a decision."""
    from ..datasets.inference.names import ID, LABEL_TIME

    needless = ID, LABEL_TIME, schema.id_column, schema.label_column
    read = frame_table(frame, schema if schema.history else replace(schema, entity_column=None), needless)
    names = [name if name in read.columns.column_names else None for name in schema.history_keys]
    keys = [read.columns[name].cast("string").fill_null("").to_pylist() if name else None for name in names]
    for row, cause in unscorable(transactions := read.transactions(), schema).items():
        raise BadRecord(f"row {row + 1}: {cause}")
    return transactions, keys


def frame_table(frame: pd.DataFrame, schema: Schema, without: Sequence[str | None] = ()) -> Table:
    import pyarrow as pa

    from ..datasets.inference.names import key
    from ..datasets.io.parquet import memory_table
    from ..datasets.read import read_raw_table

    needless = {key(name or "") for name in without}
    kept = [(str(name), column) for name, column in frame.items() if key(str(name)) not in needless]
    # A column of objects may mix types, which Arrow takes only as text.
    try:
        columns = [pa.array(column.astype("string") if column.dtype == object else column) for _, column in kept]
    except pa.ArrowException as error:
        raise TauwatchError(f"the table has a column that cannot be read: {error}") from None
    return read_raw_table(memory_table("the table", pa.table(columns, [name for name, _ in kept])), schema)


def lacking_keys(keys: Keys, schema: Schema) -> list[str]:
    return [name for name, values in zip(schema.history_keys, keys, strict=True) if name and values is None]


def _plain_times(records: Sequence[Record], schema: Schema) -> NDArray[np.float64] | None:
    """Each ``event_time``, if all are epoch seconds or RFC 3339."""
    if schema.time_column == "event_time" and schema.time_unit != 1:
        return None
    timezone = zone(schema.timezone)
    try:
        times = np.array([parse_time(str(record.get("event_time")), timezone) for record in records])
    except BadRecord:
        return None
    return None if schema.has_calendar and times.min() < CALENDAR_STARTS else times


@dataclass(frozen=True)
class _DictColumns:
    records: Sequence[Record]

    def __len__(self) -> int:
        return len(self.records)

    def are_plain(self, schema: Schema) -> bool:
        numbers, texts = (*schema.numeric, schema.amount_column or ""), schema.categorical
        return all(
            _NUMBERS.issuperset(map(type, map(record.get, numbers)))
            and _TEXTS.issuperset(map(type, map(record.get, texts)))
            for record in self.records
        )

    def values(self, name: str) -> list[Any]:
        return [record.get(name) for record in self.records]

    def numbers(self, names: Sequence[str], kind: type[np.floating]) -> NDArray[np.floating]:
        rows = [list(map(record.get, names)) for record in self.records]
        return as_numbers(rows, kind).reshape(len(self), len(names))
