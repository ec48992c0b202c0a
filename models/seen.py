"""Which rows a model was made from, so that a replay can leave them out.

The very file is known by its digest, and a bit for each row says whether it was used. Rows of any other file are
looked up by their values in a Bloom filter, from which no value can be read back.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from .features import category_key

if TYPE_CHECKING:
    from ..datasets.table import Table

_BITS_PER_ROW = 12
_PROBES = 8
_FALSE_HIT_RATE = (1 - math.exp(-_PROBES / _BITS_PER_ROW)) ** _PROBES
_CHANCE = 1e-6
"""Hits count only when there are more of them than unrelated rows would make this often."""


class SeenRows(Struct, frozen=True):
    files: dict[str, bytes] = {}
    """By digest, a bit for each row."""
    bloom: bytes = b""
    false_hits: bytes = b""
    """Fingerprints of held-out rows that the filter mistakes for used ones."""
    first: float = 0.0
    last: float = 0.0

    def __post_init__(self) -> None:
        if len(self.false_hits) % 8:
            raise ValueError("a fingerprint is cut short")

    def find(self, table: Table) -> NDArray[np.bool_]:
        seen, unknown = np.zeros(len(table), bool), np.ones(len(table), bool)
        for digest, count, here, rows in _files(table):
            if digest in self.files:
                seen[here] = np.unpackbits(np.frombuffer(self.files[digest], np.uint8), count=count)[rows]
                unknown[here] = False
        ticks = _ticks(table)
        candidates = np.flatnonzero(unknown & (ticks >= self.first) & (ticks <= self.last))
        if self.bloom and len(candidates):
            prints = _fingerprints(table)[candidates]
            hits = _holds(self.bloom, prints) & ~np.isin(prints, np.frombuffer(self.false_hits, "<u8"))
            if _more_than_chance(np.unique(prints[hits]).size, len(prints)):
                seen[candidates] = hits
        return seen


def remember(table: Table, used: NDArray[np.bool_]) -> SeenRows:
    files = {}
    for digest, count, here, rows in _files(table):
        bits = np.zeros(count, bool)
        bits[rows] = used[here]
        files[digest] = np.packbits(bits).tobytes()
    prints = _fingerprints(table)
    inside, outside = prints[used], prints[~used]
    bits = np.zeros(8 * math.ceil(len(inside) * _BITS_PER_ROW / 8), bool)
    for places in _probes(inside, len(bits)):
        bits[places] = True
    bloom = np.packbits(bits, bitorder="little").tobytes()
    false_hits = np.setdiff1d(outside[_holds(bloom, outside)], inside)
    ticks = _ticks(table)[used]
    return SeenRows(files, bloom, false_hits.astype("<u8").tobytes(), float(ticks.min()), float(ticks.max()))


def _files(table: Table) -> Iterator[tuple[str, int, NDArray[np.bool_], NDArray[np.int64]]]:
    """Each file's digest and length, which of the table's rows came from it, and their places in it."""
    start = 0
    for digest, count in table.sources:
        here = (table.rows >= start) & (table.rows < start + count)
        yield digest, count, here, table.rows[here] - start
        start += count


def _ticks(table: Table) -> NDArray[np.float64]:
    """Times as the file gave them: where a row falls within PaySim's hour depends on its neighbours."""
    return table.times // max(table.schema.time_unit, 1.0)


def _fingerprints(table: Table) -> NDArray[np.uint64]:
    transactions = table.transactions()
    prints = _mix(_ticks(table).astype(np.uint64))
    for numbers in transactions.numbers.T:
        # Adding zero makes one value of 0.0 and -0.0.
        prints = _mix(prints ^ np.nan_to_num(numbers + np.float32(0), nan=np.inf).view(np.uint32))
    for column in transactions.categories:
        prints = _mix(prints ^ np.array(list(map(category_key, column.values)), np.uint64)[column.codes])
    return prints


def _mix(values: NDArray[Any]) -> NDArray[Any]:
    """The SplitMix64 finaliser."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def _probes(prints: NDArray[np.uint64], size: int) -> Iterator[NDArray[np.uint64]]:
    for probe in range(_PROBES):
        yield _mix(prints + np.uint64(probe)) % np.uint64(size)


def _holds(bloom: bytes, prints: NDArray[np.uint64]) -> NDArray[np.bool_]:
    bits = np.unpackbits(np.frombuffer(bloom, np.uint8), bitorder="little").view(bool)
    return np.logical_and.reduce([bits[places] for places in _probes(prints, len(bits))])


def _more_than_chance(hits: int, rows: int) -> bool:
    """Chernoff's bound. It allows for twice the usual rate of false hits, which varies between small filters."""
    expected = 2 * _FALSE_HIT_RATE * rows
    return hits > expected and hits * math.log(hits / expected) - hits + expected > -math.log(_CHANCE)
