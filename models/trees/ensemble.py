"""What forests and boosted trees share: their nodes, their features and the reading of rows."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np

from ...domain.errors import TauwatchError
from .convert.trees import Converted
from .nodes import read_array, read_json, read_nodes, refuse


class Ensemble:
    def __init__(self, arrays: Mapping[str, np.ndarray], dtype: type[np.floating] = np.float32) -> None:
        width = read_array(arrays, "n_features", "i4")
        if len(width) != 1:
            refuse("'n_features' must hold one number")
        self.n_features = int(width[0])
        self.feature_names = read_json(arrays, "feature_names", tuple[str, ...])
        """Empty unless the model was fitted on named columns."""
        if len(self.feature_names) not in (0, self.n_features):
            refuse(f"it has {len(self.feature_names)} names for {self.n_features} features")
        self.dtype = dtype
        """The precision in which inputs are compared with thresholds."""
        self._nodes = read_nodes(arrays, self.n_features, dtype)
        self.n_trees = len(self._nodes.roots)
        self.n_nodes = len(self._nodes.value)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `arrays`. Anything that is not a well-formed model raises TauwatchError."""
        return cls(arrays)

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything about the model, as one-dimensional arrays of numbers."""
        nodes = {name: array.copy() for name, array in self._nodes._asdict().items()}
        return saved_arrays(Converted(nodes, self.n_features, self.feature_names))

    def _rows(self, X: Any) -> np.ndarray:
        is_exact = type(X) is np.ndarray and (X.dtype == self.dtype or X.dtype == np.float32)
        rows = X if is_exact else self._as_numbers(X)
        if rows.shape == (0,):
            rows = rows.reshape(0, self.n_features)
        if rows.ndim != 2 or rows.shape[1] != self.n_features:
            raise TauwatchError(f"Expected rows of {self.n_features} features, not an array of shape {rows.shape}.")
        if np.count_nonzero(np.isinf(rows)):
            row, feature = np.argwhere(np.isinf(rows))[0]
            name = self.feature_names[feature] if self.feature_names else feature
            raise TauwatchError(f"In row {row}, feature {name} is infinite or too large for {np.dtype(self.dtype)}.")
        # numba compiles once for read-only arrays and once for writable ones, unless it only ever sees one kind.
        rows = np.ascontiguousarray(rows, self.dtype).view()
        rows.setflags(write=False)
        return rows

    def _as_numbers(self, X: Any) -> np.ndarray:
        try:
            with np.errstate(over="ignore"):
                if not hasattr(X, "columns"):
                    return np.asarray(X, self.dtype, order="C")
                return np.column_stack([np.asarray(X[column], self.dtype) for column in self._columns(X)])
        except (TypeError, ValueError, OverflowError) as error:
            raise TauwatchError(f"Expected a table of numbers: {error}") from error

    def _columns(self, frame: Any) -> list[Any]:
        """Which columns of a pandas, Polars or Arrow table are the features, in order."""
        by_name = {str(column): column for column in getattr(frame, "column_names", frame.columns)}
        if len(by_name) != len(frame.columns):
            raise TauwatchError("Two columns of the table have the same name.")
        if absent := [name for name in self.feature_names if name not in by_name]:
            raise TauwatchError(f"The table lacks columns that the model was fitted on: {', '.join(absent)}.")
        return [by_name[name] for name in self.feature_names or by_name]


def saved_arrays(model: Converted) -> dict[str, np.ndarray]:
    width = np.array([model.n_features]).clip(0, np.iinfo(np.int32).max).astype(np.int32)
    return model.arrays | {"n_features": width, "feature_names": as_array(model.feature_names)}


def as_array(value: Any) -> np.ndarray:
    """The inverse of `read_json`."""
    try:
        return np.frombuffer(msgspec.json.encode(value), np.uint8)
    except UnicodeEncodeError:
        refuse("a name or a label is not Unicode text")
