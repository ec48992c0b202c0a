"""Several files as one table."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from ..domain import Schema, TauwatchError
from .history import with_history
from .io.arrow import pc, texts, to_numpy
from .io.raw_table import shown
from .options import NO_CHOICES, ColumnChoices
from .read import read_table
from .row_identity import fingerprints, ticks
from .table import Table

log = logging.getLogger(__name__)


def read_tables(
    paths: Sequence[Path | str],
    schema: Schema | None = None,
    choices: ColumnChoices = NO_CHOICES,
    *,
    need_labels: bool = False,
    extra_columns: bool = False,
) -> Table:
    """The files' rows one after another, under the first file's schema. Of a repeated row, the last counts."""
    tables: list[Table] = []
    for path in paths:
        wanted = {"need_labels": need_labels, "extra_columns": extra_columns}
        tables.append(read_table(path, schema, choices, **wanted, work_out_history=False))
        schema, choices = tables[0].schema, replace(choices, ignore=(), include=(), categorical=())
    return with_history(_merged(tables, paths) if len(tables) > 1 else tables[0])


def _merged(tables: Sequence[Table], paths: Sequence[Path | str]) -> Table:
    unlabelled = [path for path, table in zip(paths, tables, strict=True) if table.frauds is None]
    if 0 < len(unlabelled) < len(tables):
        raise TauwatchError(f"{unlabelled[0]} has no label column, but other files have")

    def joined(name: str, absent: float) -> Any:
        parts = [getattr(table, name) for table in tables]
        if all(part is None for part in parts):
            return None
        return np.concatenate(
            [np.full(len(table), absent) if part is None else part for table, part in zip(tables, parts, strict=True)]
        )

    times = joined("times", np.nan)
    merged = Table(
        schema=tables[0].schema,
        columns=pa.concat_tables([table.columns for table in tables], promote_options="default").combine_chunks(),
        times=times,
        rows=np.arange(len(times)),
        digest=xxh3_128_hexdigest("".join(table.digest for table in tables).encode()),
        frauds=joined("frauds", False),
        label_times=joined("label_times", np.nan),
        label_maturity=joined("label_maturity", 1.0),
        by_review=joined("by_review", False),
        sources=tuple(table.sources[0] for table in tables),
    )
    if any(table.own_ids is not None for table in tables):
        ids = pa.concat_arrays([texts(table.ids()) if table.own_ids is None else table.own_ids for table in tables])
        merged = replace(merged, own_ids=ids)
    kept = np.flatnonzero(~np.concatenate([_repeated(tables, paths, index) for index in range(len(tables))]))
    if len(kept) == len(merged):
        return merged
    log.info("%s transactions stand in several files; the last file's row counts", f"{len(merged) - len(kept):,}")
    return merged.take(kept)


def _repeated(tables: Sequence[Table], paths: Sequence[Path | str], index: int) -> NDArray[np.bool_]:
    """Which of one file's rows stand in a later file: by id where both have ids, and otherwise by value."""
    table = tables[index]
    repeated = np.zeros(len(table), np.bool_)
    for later, path in zip(tables[index + 1 :], paths[index + 1 :], strict=True):
        if table.own_ids is None or later.own_ids is None:
            repeated |= np.isin(fingerprints(table), fingerprints(later))
            continue
        there = to_numpy(pc.index_in(table.own_ids, value_set=later.own_ids), missing=-1)
        clashes = np.flatnonzero((there >= 0) & (np.abs(ticks(later)[there] - ticks(table)) > 1))
        if len(clashes):
            raise TauwatchError(
                f"id {shown(table.own_ids[clashes[0]].as_py())} names one transaction in {paths[index]} and another in "
                f"{path}. If the ids only count each file's rows, pass --ignore {table.schema.id_column}"
            )
        repeated |= there >= 0
    return repeated
