"""Extra columns: those that are not features and have no role, but that a replay still sends."""

import re

import pyarrow as pa

from ...domain import Schema
from ..catalog.public import locate
from ..io.arrow import null_where, pc, whole
from ..io.numbers import all_plain
from ..io.raw_table import Kind, RawColumn, RawTable
from ..io.text import read_text
from .names import excluded_by_name, names_label
from .roles import Roles, spare_columns

_CODE = re.compile(r"0\d+|\+\d+|\d{12,}(\.0)?")


def extra_kinds(raw: RawTable, schema: Schema, roles: Roles) -> dict[str, Kind]:
    def kind(name: str) -> Kind:
        sample = raw.sample(name)
        is_code = (excluded_by_name(name) and all(map(str.isdigit, sample))) or any(map(_CODE.fullmatch, sample))
        return "number" if sample and all_plain(sample) and not is_code else "text"

    taken = {
        roles.amount,
        roles.entity,
        roles.merchant,
        *(locate(raw, name) for name in (*schema.inputs, *schema.withheld)),
    }
    spare = [name for name in spare_columns(raw, schema, roles) if name not in taken]
    return {name: kind(name) for name in spare if not names_label(name)}


def read_extra(column: RawColumn, kind: Kind) -> pa.Array:
    if kind == "text" or column.values.type == pa.string():
        return whole(read_text(column))
    numbers = whole(column.values).cast(pa.float64(), safe=False)
    return null_where(pc.invert(pc.is_finite(numbers)), numbers)
