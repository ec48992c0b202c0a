"""From transactions to a model's inputs. Training and scoring share this code."""

from collections import Counter
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from ...domain import Categories, Reason, Schema, Transactions
from ...domain.calendar import hour_of_day, weekday
from ...domain.categories import MISSING, category_key, category_text
from ...domain.ledger import FEATURE_BINS
from ...domain.policy import money_at_stake
from . import history

ONE_HOT_CATEGORIES = 64
"""The commonest values of a text column get an input each. Any other value sets none of them."""

_MISSING_BIN = FEATURE_BINS - 1
_QUANTILE_ROWS = 100_000

Clock = Literal["hour of day", "weekday"]
_CLOCKS = {"hour of day": hour_of_day, "weekday": weekday}


class Encoding(Struct, frozen=True):
    """What training learnt about the features."""

    clock: tuple[Clock, ...]
    categories: tuple[tuple[int, ...], ...]
    """For each text column the keys of its values, commonest first. A bundle never holds the text itself."""
    bin_edges: tuple[tuple[float, ...], ...]
    """For each numeric column."""
    shown_numbers: tuple[str, ...] = ()
    """The numeric columns whose values a reason may give."""
    shown_categories: dict[str, tuple[int, ...]] = {}
    """By text column, the keys of the values that a reason may give."""
    history: tuple[str, ...] = ()
    """Names among `history.FEATURES`."""
    usual_amounts: tuple[tuple[float, float], ...] = ((0.0, 0.0),)
    """The mean and spread of log(1 + amount) for each one-hot value of the habit column, and last for any other."""
    never_missing: tuple[str, ...] = ()
    """The features that had a value in every row."""
    input_places: tuple[int, ...] = ()
    """For an adopted model, where each of ``Schema.inputs`` stands among its own."""


def learn_encoding(schema: Schema, transactions: Transactions) -> Encoding:
    sample = transactions.numbers[:: 1 + len(transactions) // _QUANTILE_ROWS]
    return Encoding(
        clock=("hour of day", "weekday") if schema.has_calendar else ("hour of day",),
        categories=tuple(map(_commonest_first, transactions.categories)),
        bin_edges=tuple(map(_quantile_edges, sample.T)),
        history=history.features_for(schema),
        never_missing=tuple(
            name for name, count in zip(schema.inputs, _count_missing(transactions), strict=True) if not count
        ),
    )


def _count_missing(transactions: Transactions) -> NDArray[np.intp]:
    """For each of ``Schema.inputs``."""
    gaps, counts = np.isnan(transactions.numbers), []
    for column in transactions.categories:
        is_missing = [category_key(value) == MISSING for value in column.values]
        counts.append(np.count_nonzero(np.array(is_missing)[column.codes]) if any(is_missing) else 0)
    return np.array([*(gaps.sum(axis=0).tolist() if gaps.any() else [0] * gaps.shape[1]), *counts], np.intp)


def with_usual_amounts(encoding: Encoding, schema: Schema, transactions: Transactions) -> Encoding:
    """Once its categories are final."""
    if not schema.habit_column:
        return encoding
    keys = encoding.categories[index := schema.categorical.index(schema.habit_column)][:ONE_HOT_CATEGORIES]
    places = category_places(transactions.categories[index], {key: rank for rank, key in enumerate(keys)}, len(keys))
    logs = np.log1p(money_at_stake(transactions.amounts))
    groups = [*(logs[places == place] for place in range(len(keys))), logs]
    usual = ((float(group.mean()), float(group.std())) if len(group) else (0.0, 0.0) for group in groups)
    return replace(encoding, usual_amounts=tuple(usual))


def category_places(column: Categories, ranks: dict[int, int], width: int) -> NDArray[np.int32]:
    """Each row's rank, or ``width`` if it has none below that."""
    places = [min(ranks.get(key, width), width) for key in map(category_key, column.values)]
    return np.array(places, np.int32)[column.codes]


def _commonest_first(column: Categories) -> tuple[int, ...]:
    counts = Counter[int]()
    for value, count in zip(column.values, np.bincount(column.codes).tolist(), strict=False):
        counts[category_key(value)] += count
    return tuple(sorted(+counts, key=lambda key: (-counts[key], key)))


def _quantile_edges(values: NDArray[np.float32]) -> tuple[float, ...]:
    values = values[~np.isnan(values)]
    shares = np.arange(1, _MISSING_BIN) / _MISSING_BIN
    return tuple(np.unique(np.quantile(values, shares, method="lower")).tolist()) if len(values) else ()


class FeatureEncoder:
    """The inputs are the numeric columns, then the clock, then one-hot categories, then the history."""

    def __init__(self, schema: Schema, encoding: Encoding) -> None:
        self.schema, self.encoding = schema, encoding
        self.names = (*schema.numeric, *encoding.clock, *schema.categorical, *encoding.history)
        self._ranks = [{key: rank for rank, key in enumerate(keys)} for keys in encoding.categories]
        self._shown_numbers = [name in encoding.shown_numbers for name in schema.numeric] + [True] * len(encoding.clock)
        self._shown_keys = [{MISSING, *encoding.shown_categories.get(name, ())} for name in schema.categorical]
        self._never_missing = np.isin(schema.inputs, encoding.never_missing)
        self._one_hot_widths = [min(len(keys), ONE_HOT_CATEGORIES) for keys in encoding.categories]
        self._plain_width = len(schema.numeric) + len(encoding.clock)
        if unknown := set(encoding.history) - set(history.FEATURES):
            raise ValueError(f"it needs a feature that this tauwatch lacks: {min(unknown)}")
        self._history = [history.FEATURES[name] for name in encoding.history]
        self._history_columns = np.array([column for one in self._history for column in one.columns], np.intp)
        self._usual_amounts = np.array(encoding.usual_amounts, np.float32).reshape(-1, 2)
        widths = [1] * self._plain_width + self._one_hot_widths + [len(one.columns) for one in self._history]
        if len(widths) != len(self.names) or 0 in widths:
            raise ValueError("the encoding does not fit the schema")
        self.width = sum(widths)
        self.own_width = self.width - len(self._history_columns)
        """The inputs that come from a transaction's own fields."""
        self._starts = np.cumsum([0, *widths[:-1]], dtype=np.intp)
        """For each of ``names``, its first input."""
        self._edges = np.full((len(schema.numeric), _MISSING_BIN - 1), np.inf, np.float32)
        for row, edges in zip(self._edges, encoding.bin_edges, strict=True):
            row[: len(edges)] = edges

    def matrix(self, transactions: Transactions) -> NDArray[Any]:
        inputs = np.empty((len(transactions), self.width), np.float32)
        numeric = len(self.schema.numeric)
        inputs[:, :numeric] = transactions.numbers
        for index, name in enumerate(self.encoding.clock, numeric):
            inputs[:, index] = _CLOCKS[name](transactions.times, self.schema.timezone)
        start = self._plain_width
        for column, ranks, width in zip(transactions.categories, self._ranks, self._one_hot_widths, strict=True):
            _loops().one_hot(inputs, start, width, category_places(column, ranks, width))
            start += width
        if self._history:
            self._history_inputs(transactions, self._history_columns, inputs, start)
        return inputs

    def by_feature(self, by_input: NDArray[np.float64]) -> NDArray[np.float64]:
        """Sums over the inputs of each of ``names``."""
        return np.add.reduceat(by_input, self._starts, axis=1)

    def reasons(
        self, transactions: Transactions, inputs: NDArray[np.float32], ranked: list[list[tuple[int, float]]]
    ) -> list[list[Reason]]:
        """For each transaction, from some of ``names``, by their places, with their contributions."""
        first, past = len(self.names) - len(self._history), []
        if self._history:
            columns = np.empty((len(inputs), history.WIDTH), np.float32)
            self._history_inputs(transactions, np.arange(history.WIDTH), columns, 0)
            past = columns.tolist()
        return [
            [
                self._reason(transactions, inputs, row, feature, contribution)
                if feature < first
                else Reason(self.names[feature], self._history[feature - first].say(past[row]), contribution)
                for feature, contribution in features
            ]
            for row, features in enumerate(ranked)
        ]

    def _history_inputs(
        self, transactions: Transactions, columns: NDArray[np.intp], inputs: NDArray[np.float32], start: int
    ) -> None:
        schema, usual, places = self.schema, self._usual_amounts, np.zeros(len(transactions), np.int32)
        if schema.habit_column:
            index = schema.categorical.index(schema.habit_column)
            places = category_places(transactions.categories[index], self._ranks[index], len(usual) - 1)
        hours = hour_of_day(transactions.times, schema.timezone).astype(np.float32)
        amounts, past = np.ascontiguousarray(transactions.amounts), history.history_or_blank(transactions)
        _loops().history_inputs(past, amounts, hours, usual[places], columns, inputs, start)

    def _reason(
        self, transactions: Transactions, inputs: NDArray[np.float32], row: int, feature: int, contribution: float
    ) -> Reason:
        """With what a person would read in the transaction for one of ``names``, unless that may be personal."""
        name, index = self.names[feature], feature - self._plain_width
        if index >= 0:
            column = transactions.categories[index]
            text = column.values[column.codes.item(row)]
            if category_key(text) in self._shown_keys[index]:
                return Reason(name, category_text(text), contribution)
        elif (number := (transactions.numbers if feature < len(self._edges) else inputs)[row, feature]) != number:
            return Reason(name, None, contribution)
        elif self._shown_numbers[feature]:
            # Through its shortest text, so that 19.99 does not read 19.989999771.
            return Reason(name, float(str(number)), contribution)
        return Reason(name, None, contribution, hidden=True)

    def unseen(self, transactions: Transactions) -> int:
        """How many values, missing ones aside, the encoding does not know."""
        count = 0
        for column, ranks in zip(transactions.categories, self._ranks, strict=True):
            is_new = [key != MISSING and key not in ranks for key in map(category_key, column.values)]
            if any(is_new):
                count += int(np.count_nonzero(np.array(is_new)[column.codes]))
        return count

    def unseen_missing(self, transactions: Transactions) -> int:
        return int(_count_missing(transactions) @ self._never_missing)

    def bins(self, transactions: Transactions) -> NDArray[np.uint8]:
        bins = np.empty((len(transactions), len(self.schema.inputs)), np.uint8)
        _loops().bin_numbers(transactions.numbers.astype(np.float32, copy=False), self._edges, bins)
        for index, (column, ranks) in enumerate(zip(transactions.categories, self._ranks, strict=True)):
            of_value = [
                min(ranks[key], _MISSING_BIN - 1) if key != MISSING and key in ranks else _MISSING_BIN
                for key in map(category_key, column.values)
            ]
            bins[:, len(self._edges) + index] = np.array(of_value, np.uint8)[column.codes]
        return bins


@cache
def _loops() -> ModuleType:
    """Reading a bundle does not wait for numba."""
    return import_module(".loops", __package__)
