"""A file's cells, before their meaning is known."""

import pyarrow as pa


def memory_sheet(name: str, table: pa.Table) -> pa.Table:
    return table
