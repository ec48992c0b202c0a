"""Making new rows out of a table's own, and putting them into traffic."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...datasets.io.arrow import from_numpy, pc, to_numpy, whole
from ...datasets.table import Table
from .traffic import Traffic, contiguous


def blend(own: Table, other: Table, share: NDArray[np.float64]) -> Table:
    """Rows whose features lie a share of the way to the other's. They keep their own id, time, card and label."""
    schema, columns = own.schema, own.columns
    for name in schema.inputs:
        ours, theirs = whole(columns[name]), whole(other.columns[name])
        mixed = pc.if_else(from_numpy(share > 0.5), theirs, ours)
        if name in schema.numeric:
            between = (1 - share) * to_numpy(ours) + share * to_numpy(theirs)
            between = between.round(2) if name == schema.amount_column else between
            mixed = pc.if_else(from_numpy(np.isnan(between)), mixed, from_numpy(between))
        columns = columns.set_column(columns.column_names.index(name), name, mixed)
    return replace(own, columns=columns)


def with_keys_of(other: Table, own: Table) -> Table:
    """Rows that have the other's card and merchant."""
    columns = own.columns
    for name in {own.schema.entity_column, own.schema.merchant_column} & set(columns.column_names):
        columns = columns.set_column(columns.column_names.index(name), name, other.columns[name])
    return replace(own, columns=columns)


def as_frauds(table: Table) -> Table:
    """Their chargebacks are then simulated, whatever label time the rows had."""
    label_times = None if table.label_times is None else np.full(len(table), np.nan)
    return replace(table, frauds=np.ones(len(table), np.bool_), label_times=label_times)


def rewritten(traffic: Traffic, positions: NDArray[np.intp], made: Table) -> Traffic:
    pool = traffic.pool
    arrays = {
        name: np.append(getattr(pool, name), getattr(made, name))
        for name in ("times", "rows", "frauds", "label_times", "label_maturity", "by_review")
        if getattr(pool, name) is not None
    }
    own_ids = None if pool.own_ids is None else pa.concat_arrays([whole(pool.own_ids), whole(made.own_ids)])
    joined = replace(pool, columns=pa.concat_tables([pool.columns, made.columns]), own_ids=own_ids, **arrays)
    rows = traffic.rows.copy()
    rows[positions] = len(pool) + np.arange(len(made))
    return replace(traffic, pool=contiguous(joined), rows=rows)
