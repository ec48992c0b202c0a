"""Recognising the same row in two files by its values alone. A bundle loads this, so it imports no pyarrow."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..domain.transactions import hash_ids
from .inference.names import key

if TYPE_CHECKING:
    from .table import Table


def ticks(table: Table) -> NDArray[np.float64]:
    """Times in the file's own whole units. PaySim gives only hours, and the seconds depend on the other rows."""
    return table.times // max(table.schema.time_unit, 1.0)


def fingerprints(table: Table) -> NDArray[np.uint64]:
    """A hash of each row's time and features."""
    transactions = table.transactions()
    prints = mix(ticks(table).astype(np.uint64))
    for numbers in transactions.numbers.astype(np.float32, copy=False).T:
        # Adding zero makes one value of 0.0 and -0.0.
        prints = mix(prints ^ np.nan_to_num(numbers + np.float32(0), nan=np.inf).view(np.uint32))
    for column in transactions.categories:
        prints = mix(prints ^ hash_ids(key(value or "") for value in column.values)[column.codes])
    return prints


def mix(values: NDArray[Any]) -> NDArray[Any]:
    """The SplitMix64 finaliser."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)
