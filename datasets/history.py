"""A table's rows as the events and chargebacks of a history."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..domain.labels import LABEL_ROW
from ..domain.transactions import hash_ids
from ..history.events import Events, hash_keys, make_events
from .chargebacks import chargeback_times
from .io.arrow import pc
from .privacy.cards import encode
from .table import Table

_CHUNK_ROWS = 65_536
_REPEATING_SHARE = 0.3
"""Of the rows: those whose card has come before. In PaySim it is a thousandth."""


def cards_repeat(table: Table) -> bool:
    if (name := table.schema.entity_column) not in table.columns.column_names:
        return False
    cards = table.columns[name]
    repeats = len(cards) - cards.null_count - pc.count_distinct(cards.cast("string")).as_py()
    return repeats >= _REPEATING_SHARE * len(cards)


def with_history(table: Table) -> Table:
    """The table with each row's history among its earlier rows, if its schema has history."""
    if not table.schema.history:
        return table
    events = table_events(table)
    return replace(table, history=history_of(events, table_chargebacks(table, events["id"])))


def history_of(events: Events, chargebacks: NDArray[np.void]) -> NDArray[np.float32]:
    """Of events in any order, from a history that starts empty."""
    from ..history.state import History  # loads the compiler

    (state := History()).add_labels(chargebacks)
    if (np.diff(events["time"]) >= 0).all():
        return state.observe_all(events)
    order = events["time"].argsort(kind="stable")
    return state.observe_all(events[order])[order.argsort()]


def past_of(table: Table, secret: int = 0) -> tuple[Events, NDArray[np.void]]:
    """What a history is to start from, in order of time. Its frauds are known by its end, unless it says when."""
    events = table_events(table, secret=secret)
    chargebacks = table_chargebacks(table, events["id"])
    if table.label_times is None:
        chargebacks["time"] = np.minimum(chargebacks["time"], table.times.max())
    return events[table.times.argsort(kind="stable")], chargebacks


def table_events(table: Table, ids: NDArray[np.uint64] | None = None, secret: int = 0) -> Events:
    """In the table's order. ``ids`` take the place of its own, and cards are hashed with the ``secret``."""
    schema = table.schema
    if ids is None:
        ids = np.concatenate([np.empty(0, np.uint64), *(hash_ids(part.ids()) for part in table.chunks(_CHUNK_ROWS))])

    needed = replace(table, schema=schema.for_history(), history=None)
    cards, merchants = (key_hashes(table, name, secret) for name in (schema.entity_column, schema.merchant_column))
    return make_events(needed.schema, needed.transactions(), ids, cards, merchants)


def key_hashes(table: Table, column: str | None, secret: int = 0) -> NDArray[np.uint64] | None:
    if column not in table.columns.column_names:
        return None
    codes, values = encode(table.columns[column])
    return hash_keys([*values.to_pylist(), ""], secret)[codes]


def table_chargebacks(
    table: Table, ids: NDArray[np.uint64], seed: int = 0, median: float | None = None
) -> NDArray[np.void]:
    """A `LABEL_ROW` for each fraud: at its label time, or else after a simulated delay."""
    rows = np.flatnonzero(table.frauds if table.frauds is not None else [])
    own = None if table.label_times is None else table.label_times[rows]
    labels = np.ones(len(rows), LABEL_ROW)
    labels["id"] = ids[rows]
    labels["time"] = chargeback_times(ids[rows], table.times[rows], own, seed, table.schema.horizon, median)
    return labels if table.by_review is None else labels[~table.by_review[rows]]
