"""A file's rows in memory, parsed and checked, with each column's role known."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_128

from ..domain import Categories, Schema, Transactions
from ..domain.transactions import hash_ids
from .inference.names import key
from .io.arrow import from_numpy, matching, pc, text, texts, to_numpy, whole

_PER_ROW = ("columns", "times", "rows", "own_ids", "frauds", "label_times", "label_maturity", "by_review", "history")


class Source(NamedTuple):
    """One of the files that a table was read from."""

    digest: str
    rows: int


@dataclass(frozen=True)
class Table:
    schema: Schema
    columns: pa.Table
    """The features, amount, entity and merchant under the schema's names, and any other columns that were asked for.

    Numeric features and the amount are float64, categorical features are dictionary-encoded text, and the entity
    is text. Null is missing. The label, the id, the times and dropped columns are never here.
    """
    times: NDArray[np.float64]
    rows: NDArray[np.int64]
    """Each row's index among the file's data rows, from 0. It runs on from one file to the next."""
    digest: str
    """A hash of the whole file's parsed values. It is the same however the table was saved."""
    own_ids: pa.Array | None = None
    frauds: NDArray[np.bool_] | None = None
    label_times: NDArray[np.float64] | None = None
    """When each label became known; NaN where the file does not say."""
    label_maturity: NDArray[np.float64] | None = None
    """Each row's label maturity, from 0 to 1. It is under 1 for a recent row whose chargeback may yet come."""
    by_review: NDArray[np.bool_] | None = None
    """Which labels are an analyst's verdict, and no chargeback."""
    sources: tuple[Source, ...] = ()
    """The files, in the order in which ``rows`` counts through them."""
    history: NDArray[np.float32] | None = None
    """Where the schema has history: that of each row, among all the rows that were read."""

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: NDArray[np.intp]) -> Table:
        indexes = from_numpy(np.asarray(rows, np.int64))
        taken = {
            name: values.take(rows, axis=0) if isinstance(values, np.ndarray) else values.take(indexes)
            for name in _PER_ROW
            if (values := getattr(self, name)) is not None
        }
        return replace(self, **taken)

    def chunks(self, size: int) -> Iterator[Table]:
        """Slices of at most ``size`` rows, in order, that share this table's memory."""
        present = {name: values for name in _PER_ROW if (values := getattr(self, name)) is not None}
        for start in range(0, len(self), size):
            yield replace(self, **{name: values[start : start + size] for name, values in present.items()})

    def ids(self) -> list[str]:
        return self.id_column().to_pylist()

    def id_column(self) -> pa.Array:
        """The table's own ids, or else ones made of each row's file and its index there."""
        if self.own_ids is not None:
            return self.own_ids
        prefixes = texts([source.digest[:10] for source in self.sources] or [self.digest[:10]])
        starts = np.cumsum([0, *(source.rows for source in self.sources[:-1])])
        files = np.searchsorted(starts, self.rows, side="right") - 1
        indexes = from_numpy(self.rows - starts[files]).cast(pa.string())
        return pc.binary_join_element_wise(prefixes.take(from_numpy(files)), indexes, text("-"))

    def entities(self) -> list[str] | None:
        name = self.schema.entity_column
        if name not in self.columns.column_names:
            return None
        return [entity or "" for entity in self.columns[name].to_pylist()]

    def transactions(self) -> Transactions:
        schema = self.schema
        numbers = np.empty((len(self), len(schema.numeric)), schema.number_type)
        for index, name in enumerate(schema.numeric):
            numbers[:, index] = to_numpy(self.columns[name])
        amounts = np.full(len(self), np.nan, np.float32)
        if schema.amount_column in self.columns.column_names:
            amounts[:] = to_numpy(self.columns[schema.amount_column])
        categories = tuple(map(self._categories, schema.categorical))
        return Transactions(self.times, numbers, categories, amounts, self.history)

    def _categories(self, name: str) -> Categories:
        column = whole(self.columns[name])
        values = column.dictionary.to_pylist()
        return Categories(to_numpy(column.indices.cast(pa.int32()), missing=len(values)), [*values, None])


def digest(table: Table) -> str:
    """A hash of the times, to the millisecond, and of the features as a model gets them."""
    numeric = sorted(table.schema.numeric, key=key)
    category_hashes = {
        name: hash_ids(map(key, [*whole(table.columns[name]).dictionary.to_pylist(), ""]))
        for name in sorted(table.schema.categorical, key=key)
    }
    total = xxh3_128()
    for chunk in table.chunks(1 << 16):
        total.update(np.rint(chunk.times * 1000).astype(np.int64).data)
        for name in numeric:
            # Adding zero makes -0.0 and 0.0 one value.
            total.update((to_numpy(chunk.columns[name]).astype(np.float32) + np.float32(0)).data)
        for name, hashes in category_hashes.items():
            total.update(hashes[to_numpy(whole(chunk.columns[name]).indices, missing=-1)].data)
    return total.hexdigest()


PASS_MARK = "~"
"""Stands between a row's id and the number of a later pass."""
_SUFFIX = rf"{PASS_MARK}\d+$"


def originals(table: Table) -> NDArray[np.intp] | None:
    """For each row the first of its copies. None unless the table is the export of a looped replay."""
    ids = table.own_ids
    if table.label_maturity is None or ids is None or not matching(ids, _SUFFIX).any():
        return None
    stems = pc.dictionary_encode(pc.replace_substring_regex(whole(ids), _SUFFIX, ""))
    _, first, stem = np.unique(to_numpy(stems.indices), return_index=True, return_inverse=True)
    # Ids such as "shop~1234" have more numbers than stems, and a loop has fewer passes than rows.
    return first[stem] if 1 < np.bincount(stem).max() < len(first) else None
