"""A table without the personal values that nobody asked to send."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..datasets.inference.names import key
from ..datasets.io.arrow import from_numpy, matching, null_where, pc, text, whole
from ..datasets.io.raw_table import listed
from ..datasets.privacy.cards import Cards, encode
from ..datasets.privacy.personal import judge, judged_rows
from ..datasets.table import Table
from ..domain import TauwatchError

_PREFIX = re.compile(r"[A-Za-z]+[-_]?")


class Withheld(NamedTuple):
    """Columns, by what is kept back of them."""

    whole: tuple[str, ...] = ()
    rare_values: tuple[str, ...] = ()
    card: tuple[str, ...] = ()

    def __str__(self) -> str:
        forms = ("{}", "the values of {} that few cards have", "{}, which is sent as a pseudonym")
        return "; ".join(form.format(listed(names, most=40)) for form, names in zip(forms, self, strict=True) if names)


def outgoing(table: Table, asked: Sequence[str]) -> tuple[Table, Withheld]:
    """The features and the amount always go, and so do the columns in ``asked``."""
    schema, columns = table.schema, {name: table.columns[name] for name in table.columns.column_names}
    if absent := [name for name in asked if key(name) not in map(key, columns)]:
        raise TauwatchError(
            f"--send cannot take {listed(absent)}: the columns that can be sent are {listed(list(columns), most=40)}"
        )
    as_it_is = {key(name) for name in (*schema.inputs, schema.amount_column, *asked) if name}
    entity, merchant = schema.entity_column or "", schema.merchant_column or ""
    spare = [name for name in columns if key(name) not in as_it_is and name not in (entity, merchant)]
    left_out, thinned, replaced = [], [], []
    if spare:
        rows = judged_rows(len(table))
        cards = Cards(columns[entity].take(rows) if entity in columns else None, len(rows))
        for name in spare:
            values = columns.pop(name)
            is_number = pa.types.is_floating(values.type)
            judgement = judge(name, values.take(rows), is_number, cards)
            if judgement.is_personal:
                left_out.append(name)
                continue
            columns[name] = values if is_number else _only(judgement.usual, values)
            if columns[name].null_count > values.null_count:
                thinned.append(name)
    for name in (entity, merchant):  # a payee may be a person
        if name in columns and key(name) not in as_it_is and not _are_serial_numbers(whole(columns[name])):
            columns[name] = _pseudonyms(columns[name])
            replaced.append(name)
    names = [name for name in table.columns.column_names if name in columns]
    sent = pa.Table.from_arrays([columns[name] for name in names], names)
    return replace(table, columns=sent), Withheld(tuple(left_out), tuple(thinned), tuple(replaced))


def _only(usual: pa.Array | None, values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values if usual is None else null_where(pc.invert(pc.is_in(values, usual)), values)


def _are_serial_numbers(cards: pa.Array) -> bool:
    """Ids such as card-17 or C1231006815 are pseudonyms already."""
    prefix = _PREFIX.match(cards[0].as_py() or "")
    return prefix is not None and bool(matching(cards, rf"^{prefix[0]}\d{{1,10}}$", missing=True).all())


def _pseudonyms(cards: pa.ChunkedArray) -> pa.Array:
    """Numbered by first appearance: the same in every run, and unlike a hash no check of a guessed card number."""
    codes = encode(cards)[0]
    numbers = null_where(from_numpy(codes < 0), from_numpy(codes.astype(np.int64) + 1)).cast(pa.string())
    return pc.binary_join_element_wise(text("replayed-"), numbers, text(""))
