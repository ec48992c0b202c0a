"""Several files as one table."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from ..domain import Schema, TauwatchError
from .arrays import texts, to_numpy, whole
from .choices import NO_CHOICES, ColumnChoices
from .read import read_table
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
    """The files' rows one after another, under the first file's schema. Of rows with one id, the last counts."""
    tables: list[Table] = []
    for path in paths:
        tables.append(read_table(path, schema, choices, need_labels=need_labels, extra_columns=extra_columns))
        schema = tables[0].schema
    if len(tables) == 1:
        return tables[0]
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
        exposure=joined("exposure", 1.0),
        sources=tuple(table.sources[0] for table in tables),
    )
    if all(table.own_ids is None for table in tables):
        # Ids made from a digest repeat only where a whole file does.
        last_copy = {table.digest: place for place, table in enumerate(tables)}
        is_last = [last_copy[table.digest] == place for place, table in enumerate(tables)]
        kept = np.flatnonzero(np.repeat(is_last, [len(table) for table in tables]))
    else:
        ids = pa.concat_arrays([texts(table.ids()) if table.own_ids is None else table.own_ids for table in tables])
        merged = replace(merged, own_ids=ids)
        _, from_the_end = np.unique(to_numpy(whole(ids).dictionary_encode().indices)[::-1], return_index=True)
        kept = np.sort(len(ids) - 1 - from_the_end)
    if len(kept) == len(merged):
        return merged
    log.info("%s transactions stand in several files; the last file's row counts", f"{len(merged) - len(kept):,}")
    return merged.take(kept)
