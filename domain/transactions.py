"""Transactions in columns, as a file or a topic hands them to a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest


class Categories(NamedTuple):
    """One text column: row i holds ``values[codes[i]]``, and a value of None is missing."""

    codes: NDArray[np.int32]
    values: Sequence[str | None]


@dataclass(frozen=True, slots=True)
class Transactions:
    times: NDArray[np.float64]
    numbers: NDArray[np.floating]
    """C-contiguous and of ``Schema.number_type``, one column for each of ``Schema.numeric``. NaN is missing."""
    categories: tuple[Categories, ...]
    """One for each of ``Schema.categorical``."""
    amounts: NDArray[np.float32]
    """NaN where the amount is missing."""
    history: NDArray[np.float32] | None = None
    """What came before each, in the columns of `tauwatch.history`. Without it, every card is new."""

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_] | slice) -> Transactions:
        categories = tuple(Categories(column.codes[rows], column.values) for column in self.categories)
        history = None if self.history is None else self.history[rows]
        return Transactions(self.times[rows], self.numbers[rows], categories, self.amounts[rows], history)


def hash_ids(ids: Iterable[str]) -> NDArray[np.uint64]:
    """The 64 bits by which the ledger and the labels name a transaction."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64)


def hash_entities(entities: Iterable[str], key: int = 0) -> NDArray[np.uint32]:
    """Tells one card from the next. Without the key, guessing card numbers does not find it. "" becomes 0."""
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, entities), repeat(key)), np.uint64)
    return ((hashes ^ np.uint64(xxh3_64_intdigest(b"", key))) >> np.uint64(32)).astype(np.uint32)
