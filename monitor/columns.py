"""Rows held as a dict of equally long arrays, which numpy slices and joins far faster than records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Columns = dict[str, np.ndarray]


def empty(dtypes: Mapping[str, Any], length: int = 0) -> Columns:
    return {name: np.empty(length, dtype) for name, dtype in dtypes.items()}


def pick(columns: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def stack(parts: Sequence[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def run_ends(keys: np.ndarray) -> np.ndarray:
    """The place of the last element in each run of equal keys."""
    return np.flatnonzero(np.append(keys[1:] != keys[:-1], len(keys) > 0))
