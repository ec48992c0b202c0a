"""From the fields of records to `Transactions`. Every wire format, and dicts in Python, share this conversion."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .schema import Schema
from .transactions import Categories, Transactions

LARGEST_NUMBER = float(np.finfo(np.float32).max)


class Columns(Protocol):
    """A batch of records, field by field."""

    def __len__(self) -> int: ...

    def values(self, name: str) -> list[Any]:
        """One field of every record, with None where it is missing."""
        ...

    def numbers(self, names: Sequence[str], kind: type[np.floating]) -> NDArray[np.floating]:
        """A row for each record and a column for each name, with NaN where a field is missing."""
        ...


def to_transactions(columns: Columns, schema: Schema, times: NDArray[np.float64]) -> Transactions:
    numbers, amount = columns.numbers(schema.numeric, schema.number_type), schema.amount_column
    if amount in schema.numeric:
        amounts = as_numbers(numbers[:, schema.numeric.index(amount)], np.float32)
    else:
        amounts = columns.numbers([amount], np.float32)[:, 0] if amount else np.full(len(columns), np.nan, np.float32)
    categories = tuple(_categories(columns.values(name)) for name in schema.categorical)
    return Transactions(times, numbers, categories, amounts.astype(np.float32, copy=False))


def unscorable(transactions: Transactions, schema: Schema) -> dict[int, str]:
    """By row, the cause for each transaction that lacks its score, or has a number that 32 bits cannot hold."""
    causes = {}
    amounts = transactions.amounts[:, None]
    for names, numbers in (([schema.amount_column], amounts), (schema.numeric, transactions.numbers)):
        too_large = np.abs(numbers) > LARGEST_NUMBER
        for row, column in np.argwhere(too_large).tolist() if too_large.any() else ():
            causes[row] = f"{names[column]} is beyond ±{LARGEST_NUMBER:.1e}"
    for row in np.flatnonzero(np.isnan(transactions.numbers[:, 0])).tolist() if schema.score_column else ():
        causes[row] = f"{schema.score_column} is missing, and it is the score"
    return causes


def as_numbers(values: Sequence[Any] | NDArray[np.floating], kind: type[np.floating]) -> NDArray[np.floating]:
    """None becomes NaN, and a number that is too large becomes infinite, for `unscorable` to find."""
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float64).astype(kind)


def as_text(value: Any) -> str | None:
    """An id or a code that came as the number 5411 or 5411.0 is "5411"."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return None if value != value else str(int(value) if value.is_integer() else value)
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def _categories(values: list[Any]) -> Categories:
    distinct = dict.fromkeys(values)
    if 0 in distinct or 1 in distinct:  # a dict takes True for 1, and they are different categories
        values = list(map(as_text, values))
        distinct = dict.fromkeys(values)
    codes = {value: code for code, value in enumerate(distinct)}
    return Categories(np.fromiter(map(codes.__getitem__, values), np.int32), list(map(as_text, codes)))
