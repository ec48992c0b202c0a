"""A file's rows in memory, with their meaning known."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..domain import Categories, Schema, Transactions


@dataclass(frozen=True)
class Table:
    schema: Schema
    columns: pa.Table
    """The features, amount and entity under the schema's names, and any other columns that were asked for.

    Numeric features and the amount are float64, categorical features are dictionary-encoded text, and the entity
    is text. Null is missing. The label, the id, the times and withheld columns are never here.
    """
    times: NDArray[np.float64]
    rows: NDArray[np.int64]
    """Each row's place among the file's data rows, from 0."""
    digest: str
    """Of the whole file's parsed values, so that every way of saving one table has the same."""
    own_ids: pa.Array | None = None
    frauds: NDArray[np.bool_] | None = None
    label_times: NDArray[np.float64] | None = None
    """When each label became known; NaN where the file does not say."""
    exposure: NDArray[np.float64] | None = None
    """How much of a label each row is worth: under 1 for a young row whose chargeback may yet come."""

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: NDArray[np.intp]) -> "Table":
        per_row = {
            name: getattr(self, name)
            for name in ("columns", "times", "rows", "own_ids", "frauds", "label_times", "exposure")
        }
        return replace(self, **{name: values.take(rows) for name, values in per_row.items() if values is not None})

    def ids(self) -> list[str]:
        if self.own_ids is not None:
            return self.own_ids.to_pylist()
        prefix = self.digest[:10]
        return [f"{prefix}-{row}" for row in self.rows.tolist()]

    def entities(self) -> list[str] | None:
        name = self.schema.entity_column
        return self.columns[name].fill_null("").to_pylist() if name in self.columns.column_names else None

    def transactions(self) -> Transactions:
        schema = self.schema
        numbers = np.empty((len(self), len(schema.numeric)), np.float32)
        for place, name in enumerate(schema.numeric):
            numbers[:, place] = self.columns[name].to_numpy()
        amounts = np.zeros(len(self), np.float32)
        if schema.amount_column in self.columns.column_names:
            amounts[:] = np.nan_to_num(self.columns[schema.amount_column].to_numpy())
        return Transactions(self.times, numbers, tuple(map(self._categories, schema.categorical)), amounts)

    def _categories(self, name: str) -> Categories:
        column = self.columns[name].combine_chunks()
        values = column.dictionary.to_pylist()
        return Categories(column.indices.cast(pa.int32()).fill_null(len(values)).to_numpy(), [*values, None])
