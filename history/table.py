"""Rows that are found by a 64-bit key, in arrays that can be saved as they are."""

import numpy as np
from numpy.typing import NDArray

from ..util.jit import compiled, prefetch
from .events import NOBODY

ABSENT = -1
_FULLEST = 0.7
_AHEAD = 8


class KeyedRows:
    """Rows stand in the order in which their keys came, and a hash table with linear probing finds them."""

    def __init__(self, rows: NDArray[np.void]) -> None:
        """Their first field is the key. The array is taken over."""
        self._rows, self.size = rows, len(rows)
        self._reindex(self.size)

    @property
    def rows(self) -> NDArray[np.void]:
        return self._rows[: self.size]

    def find(self, keys: NDArray[np.uint64]) -> NDArray[np.int32]:
        """The row of each key, or `ABSENT`."""
        return _look_up(self._index, self._rows["key"], np.ascontiguousarray(keys), self.size, False)[0]

    def find_or_add(self, keys: NDArray[np.uint64]) -> NDArray[np.int32]:
        """A new row is zeros but for its key. `NOBODY` gets none."""
        before, needed = self.size, self.size + len(keys)
        if needed > len(self._rows):
            grown = np.empty(needed + needed // 4, self._rows.dtype)
            raw(grown)[:before], self._rows = raw(self.rows), grown
        if needed > _FULLEST * len(self._index):
            self._reindex(needed)
        raw(self._rows)[before:needed] = 0
        found, self.size = _look_up(self._index, self._rows["key"], np.ascontiguousarray(keys), before, True)
        return found

    def cut_to(self, size: int) -> None:
        """Take back the rows that were added last."""
        _remove(self._index, self._rows["key"], size, self.size)
        self.size = size

    def keep(self, wanted: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Drop the other rows. Returns each old row's new place, and last the place of `ABSENT`."""
        places = np.full(self.size + 1, ABSENT, np.int32)
        places[:-1][wanted] = np.arange(kept := np.count_nonzero(wanted))
        if kept < self.size:
            _compact(raw(self._rows), wanted)
            self.size = int(kept)
            self._reindex(self.size)
        return places

    def _reindex(self, capacity: int) -> None:
        self._index = np.full(1 << int(capacity / _FULLEST + 8).bit_length(), ABSENT, np.int32)
        _insert_all(self._index, self._rows["key"], self.size)


def raw(rows: NDArray[np.void]) -> NDArray[np.uint8]:
    """The same memory as rows of bytes. numpy copies those whole, and records field by field."""
    return rows.view(np.uint8).reshape(len(rows), rows.itemsize)


@compiled
def _prefetch_place(index: np.ndarray, place: np.uint64) -> None:
    prefetch(np.int64(index.ctypes.data) + 4 * np.int64(place))  # pyright: ignore[reportCallIssue]


@compiled
def _look_up(
    index: np.ndarray, keys: np.ndarray, wanted: np.ndarray, size: int, add: bool
) -> tuple[NDArray[np.int32], int]:
    found, mask = np.full(len(wanted), ABSENT, np.int32), np.uint64(len(index) - 1)
    for row in range(len(wanted)):
        if row + _AHEAD < len(wanted):
            _prefetch_place(index, wanted[row + _AHEAD] & mask)
        key = wanted[row]
        if key == NOBODY:
            continue
        place = key & mask
        while index[place] != ABSENT and keys[index[place]] != key:
            place = (place + np.uint64(1)) & mask
        if index[place] == ABSENT and add:
            index[place], keys[size] = size, key
            size += 1
        found[row] = index[place]
    return found, size


@compiled
def _insert_all(index: np.ndarray, keys: np.ndarray, size: int) -> None:
    mask = np.uint64(len(index) - 1)
    for row in range(size):
        if row + _AHEAD < size:
            _prefetch_place(index, keys[row + _AHEAD] & mask)
        place = keys[row] & mask
        while index[place] != ABSENT:
            place = (place + np.uint64(1)) & mask
        index[place] = row


@compiled
def _remove(index: np.ndarray, keys: np.ndarray, first: int, end: int) -> None:
    """Newest first, so that no other key's probe passes through a place that is freed."""
    mask = np.uint64(len(index) - 1)
    for row in range(end - 1, first - 1, -1):
        place = keys[row] & mask
        while index[place] != row:
            place = (place + np.uint64(1)) & mask
        index[place] = ABSENT


@compiled
def _compact(rows: np.ndarray, wanted: np.ndarray) -> None:
    kept = 0
    for row in range(len(wanted)):
        if wanted[row]:
            source, target = rows[row], rows[kept]
            for byte in range(len(source)):
                target[byte] = source[byte]
            kept += 1
