"""Rows held as a dict of equally long arrays, which numpy slices and joins far faster than records."""

import mmap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...util.jit import compiled

Columns = dict[str, np.ndarray]

ROW = {
    "id": np.uint64,
    "time": np.uint32,
    "score": np.float32,
    "amount": np.float32,
    "entity": np.uint32,
    "source": np.uint16,
    "action": np.uint8,
    "shadow_alert": np.bool_,
}
"""The columns of a scored transaction."""


def empty(dtypes: Mapping[str, Any], length: int = 0) -> Columns:
    return {name: np.empty(length, dtype) for name, dtype in dtypes.items()}


def pick(columns: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def stack(parts: Sequence[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def mapped(columns: Columns, order: np.ndarray | None) -> Columns:
    """A copy, reordered if asked, in its own memory map. Unlike the heap, that goes back to the system."""
    copies = {}
    for name, values in columns.items():
        copies[name] = copy = np.frombuffer(mmap.mmap(-1, values.nbytes, access=mmap.ACCESS_COPY), values.dtype)
        copy[:] = values if order is None else values.take(order)
    return copies


@compiled
def run_ends(keys: np.ndarray) -> np.ndarray:
    """The index of the last element in each run of equal keys."""
    ends, count = np.empty(len(keys), np.int64), 0
    for index in range(len(keys)):
        if index + 1 == len(keys) or keys[index + 1] != keys[index]:
            ends[count] = index
            count += 1
    return ends[:count]
