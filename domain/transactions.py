"""Transactions in columns, as a file or a topic hands them to a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

ENTITY_HASH_BITS = 24
NO_AMOUNT = np.float32(-0.0)
"""Adds nothing to a sum, and its sign still tells it from an amount of zero."""


class Categories(NamedTuple):
    """One text column: row i holds ``values[codes[i]]``, and a value of None is missing."""

    codes: NDArray[np.int32]
    values: Sequence[str | None]


@dataclass(frozen=True, slots=True)
class Transactions:
    times: NDArray[np.float64]
    numbers: NDArray[np.float32]
    """C-contiguous, one column for each of ``Schema.numeric``. NaN is missing."""
    categories: tuple[Categories, ...]
    """One for each of ``Schema.categorical``."""
    amounts: NDArray[np.float32]
    """`NO_AMOUNT` where the amount is missing."""

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_] | slice) -> "Transactions":
        categories = tuple(Categories(column.codes[rows], column.values) for column in self.categories)
        return Transactions(self.times[rows], self.numbers[rows], categories, self.amounts[rows])


def hash_ids(ids: Iterable[str]) -> NDArray[np.uint64]:
    """The 64 bits by which the ledger and the labels name a transaction."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64)


def hash_entities(entities: Iterable[str]) -> NDArray[np.uint32]:
    """Enough bits to tell one fraudulent card from the next, too few to give a card number back. "" becomes 0."""
    hashes = hash_ids(entities) ^ np.uint64(xxh3_64_intdigest(b""))
    return (hashes >> np.uint64(64 - ENTITY_HASH_BITS)).astype(np.uint32)
