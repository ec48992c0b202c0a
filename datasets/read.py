"""Reading a file of transactions."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from xxhash import xxh3_128_hexdigest

from ..domain import Schema, TauwatchError
from .arrays import to_numpy, whole
from .choices import NO_CHOICES, ColumnChoices
from .known import DATA_SETS
from .table import Source, Table


def read_table(
    path: Path | str,
    schema: Schema | None = None,
    choices: ColumnChoices = NO_CHOICES,
    *,
    need_labels: bool = False,
    extra_columns: bool = False,
) -> Table:
    return read_sheet(
        pyarrow.parquet.read_table(path)
        if str(path).endswith(".parquet")
        else pyarrow.csv.read_csv(path, read_options=pyarrow.csv.ReadOptions(block_size=1 << 26)),
        schema,
    )


def read_sheet(raw: pa.Table, schema: Schema | None = None) -> Table:
    names = set(raw.column_names)
    schema = schema or next((known.schema for known in DATA_SETS if names >= set(known.schema.inputs)), None)
    if schema is None:
        raise TauwatchError("the table is not a known data set")
    time = raw[schema.time_column]
    if schema.has_calendar:
        time = (
            (time if pa.types.is_timestamp(time.type) else time.cast(pa.timestamp("s")))
            .cast(pa.timestamp("s"))
            .cast(pa.int64())
        )
    times = to_numpy(time.cast(pa.float64())) * schema.time_unit
    columns = {name: whole(raw[name].cast(pa.float64())) for name in schema.numeric}
    columns |= {name: whole(raw[name].cast(pa.string())).dictionary_encode() for name in schema.categorical}
    if schema.entity_column and schema.entity_column in names:
        columns[schema.entity_column] = whole(raw[schema.entity_column].cast(pa.string()))
    digest = xxh3_128_hexdigest(times.tobytes())
    ids = whole(raw[schema.id_column].cast(pa.string())) if schema.id_column in names else None
    frauds = to_numpy(raw[schema.label_column]) == 1 if schema.label_column in names else None
    return Table(
        schema,
        pa.table(columns),
        times,
        np.arange(len(times)),
        digest,
        ids,
        frauds,
        sources=(Source(digest, len(times)),),
    )
