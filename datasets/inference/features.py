"""Choosing a table's features."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from ...domain import Schema, TauwatchError
from ..catalog.public import ALIASES, locate
from ..io.arrow import first_filled
from ..io.numbers import all_plain, mostly_numbers, read_numbers
from ..io.raw_table import Kind, RawColumn, RawTable, listed
from ..io.text import read_text
from ..options import ColumnChoices
from ..privacy.cards import Cards
from ..privacy.personal import judge, judged_rows
from .exclusions import LEAK, excluded_by_values
from .names import excluded_by_name, key, names_label
from .roles import Roles, spare_columns

log = logging.getLogger(__name__)

MAX_FEATURES = 2_000
MAX_CATEGORIES = 100_000


class FeatureSelection:
    """Excludes columns by their names first. The others are read, and may then be excluded by their values."""

    def __init__(self, raw: RawTable, schema: Schema, roles: Roles, choices: ColumnChoices) -> None:
        self._raw, self._schema, self._roles = raw, schema, roles
        self._is_known = bool(schema.inputs)
        self._left_out: dict[str, str] = {}
        usual, ignored, dropped, self._codes = (
            [column for name in names if (column := locate(raw, name))]
            for names in (schema.inputs, choices.ignore, schema.withheld, choices.categorical)
        )
        asked = {locate(raw, name) for name in (*choices.include, *choices.categorical)}
        spare = spare_columns(raw, schema, roles)
        if barred := [name for name in raw.names if name in asked and name not in spare]:
            raise TauwatchError(f"{listed(barred)} cannot be a feature: it is the label, the id, a time or an index")
        if roles.amount in self._codes:
            raise TauwatchError(f"{listed([roles.amount])} is the amount, so it cannot be --categorical")
        self._trusted = {*usual, *asked, roles.amount}
        self._codes += [column for name in schema.categorical if (column := locate(raw, name))]
        self._codes += filter(None, [roles.entity])  # a card number never passes through a float
        self._numbers = {roles.amount, *(locate(raw, name) for name in schema.numeric)}

        self.kinds: dict[str, Kind] = {}
        """The columns to read, the known features first."""
        for name in dict.fromkeys((*usual, *spare)):
            if name in ignored:
                self._left_out[name] = "ignored"
            elif name in (roles.entity, choices.merchant_column and roles.merchant) and name not in asked:
                continue
            elif name not in self._trusted and (reason := self._excluded_by_name(name, name in dropped)):
                self._left_out[name] = reason
            elif name in spare:
                raw.find(name)  # refuses a name that stands twice
                is_number = name in self._numbers or (raw.sample(name) and all_plain(raw.sample(name)))
                self.kinds[name] = "category" if name in self._codes else "number" if is_number else "text"
        if len(self.kinds) > MAX_FEATURES:
            raise TauwatchError(f"{raw.name} has {len(self.kinds):,} features, and the limit is {MAX_FEATURES:,}")

    def _excluded_by_name(self, name: str, is_dropped: bool) -> str | None:
        if names_label(name) or (is_dropped and not excluded_by_name(name)):
            return LEAK
        return excluded_by_name(name) or ("not a usual feature of this data set" if self._is_known else None)

    def schema(
        self, raw_columns: Mapping[str, RawColumn], times: NDArray[np.float64], frauds: NDArray[np.bool_] | None
    ) -> Schema:
        """The schema with its features, given the columns of ``kinds``."""
        rows = judged_rows(len(times))

        def judged(name: str) -> RawColumn:
            return RawColumn(self._raw, name, raw_columns[name].values.take(rows))

        @cache
        def cards() -> Cards:
            return Cards(read_text(judged(self._roles.entity)) if self._roles.entity else None, len(rows))

        def identifies(name: str, is_number: bool) -> bool:
            values = _as_numbers(judged(name)) if is_number else read_text(judged(name))
            return judge(name, values, is_number, cards()).identifies

        numeric, categorical = [], []
        for name in self.kinds:
            values = raw_columns[name].values
            is_number = name not in self._codes and (name in self._numbers or _holds_numbers(values))
            if name not in self._trusted and (reason := excluded_by_values(values, is_number, times, frauds)):
                self._left_out[name] = reason
            elif name not in self._trusted and identifies(name, is_number):
                self._left_out[name] = "personal"
            else:
                (numeric if is_number else categorical).append(self._own_name(name))
        self._report(numeric + categorical)
        hidden = [self._own_name(name) for name, reason in self._left_out.items() if reason in (LEAK, "ignored")]
        sent = {key(name) for name in (*numeric, *categorical, self._roles.amount, self._roles.entity) if name}
        dropped = {key(name): name for name in (*self._schema.withheld, *hidden) if key(name) not in sent}
        return replace(
            self._schema, numeric=tuple(numeric), categorical=tuple(categorical), withheld=tuple(dropped.values())
        )

    def _own_name(self, column: str) -> str:
        """A known data set's columns keep their published spelling."""
        if not self._is_known:
            return column
        names = (*self._schema.inputs, *self._schema.withheld)
        return next((name for name in names if key(column) in (key(name), key(ALIASES.get(name, name)))), column)

    def _report(self, features: list[str]) -> None:
        by_reason = defaultdict(list)
        for name, reason in self._left_out.items():
            if name != self._roles.merchant:  # it has a role, as the card has
                by_reason[reason].append(name)
        left_out = "; ".join(f"{listed(names)} ({reason})" for reason, names in by_reason.items())
        if not features:
            advice = f": left out are {left_out}. Bring one back with --include NAME" if left_out else ""
            raise TauwatchError(f"{self._raw.name} has no column to use as a feature{advice}")
        if left_out or not self._is_known:
            log.info("Features: %s", listed(features, most=40))
        if left_out:
            log.info("Left out, unless named in --include: %s", left_out)


def _as_numbers(column: RawColumn) -> pa.Array | pa.ChunkedArray:
    """The numbers under whichever decimal mark fits. A bad value is reported later, when the features are read."""
    for decimal in (None, ".", ","):
        with suppress(TauwatchError):
            return read_numbers({column.name: column}, decimal)[column.name]
    return pa.nulls(len(column.values), pa.float64())


def _holds_numbers(values: pa.Array | pa.ChunkedArray) -> bool:
    if values.type == pa.string():
        return mostly_numbers(first_filled(values))
    return pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
