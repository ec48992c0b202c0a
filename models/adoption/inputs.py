"""Finding an adopted model's inputs in a table, by their names."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...datasets.catalog.public import locate
from ...datasets.inference.names import key
from ...datasets.inference.roles import find_roles, first_schema, with_settings
from ...datasets.io.raw_table import RawTable, listed, shown
from ...datasets.options import ColumnChoices
from ...datasets.read import read_raw_table, without_unscored
from ...datasets.table import Table
from ...domain import TauwatchError
from ...domain.categories import MISSING, category_key
from ..features.adopted import AdoptedEncoder
from ..features.encoder import learn_encoding
from ..features.privacy import with_privacy


class Inputs(NamedTuple):
    names: Sequence[str]
    """In the model's order."""
    labels: Mapping[int, Sequence[str]]
    """By the place of an input that is text, its values in the order of their codes."""
    doubles: bool
    is_score: bool = False


def read_inputs(raw: RawTable, inputs: Inputs, choices: ColumnChoices) -> tuple[Table, AdoptedEncoder]:
    """The labelled rows, and how their columns become the model's inputs."""
    choices = dataclasses.replace(choices, history=False, merchant_column=None)
    schema = with_settings(first_schema(raw, choices), choices)
    roles, columns = find_roles(raw, schema, choices, need_labels=True), _columns(raw, inputs)
    if barred := [name for name in columns if name in roles.never_features - {*roles.time}]:
        raise TauwatchError(f"the model takes {listed(barred)}, which is the label or the id in {raw.name}")
    # A known data set's columns keep their published spelling.
    spelling = {locate(raw, name): name for name in (*schema.inputs, *schema.history_columns.values()) if name}
    names = [spelling.get(column, column) for column in columns]
    numeric = tuple(name for place, name in enumerate(names) if place not in inputs.labels)
    schema = replace(
        schema,
        numeric=numeric,
        categorical=tuple(names[place] for place in sorted(inputs.labels)),
        entity_column=None if schema.entity_column in numeric else schema.entity_column,
        withheld=tuple(name for name in schema.withheld if key(name) not in map(key, names)),
        score_column=names[0] if inputs.is_score else None,
        doubles=inputs.doubles,
    )
    table = without_unscored(read_raw_table(raw, schema, choices, need_labels=True, is_new=True), raw.name)

    encoding = replace(learn_encoding(table.schema, table.transactions()), clock=())
    encoding = with_privacy(encoding, table, np.arange(len(table)))
    encoding = replace(
        encoding,
        categories=tuple(_keys(names[place], labels) for place, labels in sorted(inputs.labels.items())),
        input_places=tuple(map(names.index, schema.inputs)),
        shown_numbers=numeric if inputs.is_score else encoding.shown_numbers,
    )
    return table, AdoptedEncoder(table.schema, encoding)


def _columns(raw: RawTable, inputs: Inputs) -> list[str]:
    found = [locate(raw, name) for name in inputs.names]
    if absent := [name for name, column in zip(inputs.names, found, strict=True) if column is None]:
        if inputs.is_score:
            raise raw.lacks(f"column {listed(absent)} for --score-column")
        raise raw.lacks(
            f"column {listed(absent)}, which the model takes",
            "the file, like the topic later, must hold each input as the model gets it, with any encoding done",
        )
    columns = list(filter(None, found))
    if twice := [name for name, column in zip(inputs.names, columns, strict=True) if columns.count(column) > 1]:
        raise TauwatchError(f"the model's inputs {listed(twice)} cannot be told apart in {raw.name}")
    return columns


def _keys(name: str, labels: Sequence[str]) -> tuple[int, ...]:
    first: dict[int, str] = {}
    for label in labels:
        if category_key(label) == MISSING:
            raise TauwatchError(
                f"the model has a blank category in {shown(name)}, which tauwatch cannot tell from a missing value: "
                "fit it with blanks as missing or as a word, or adopt its scores with --score-column"
            )
        if (other := first.setdefault(category_key(label), label)) != label:
            raise TauwatchError(
                f"the model tells {shown(other)} from {shown(label)} in {shown(name)}, and tauwatch takes them for "
                "one category: fit it on one spelling, or adopt its scores with --score-column"
            )
    return tuple(first)
