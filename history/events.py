"""A transaction as history sees it, and the day whose chargebacks it may know of."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ..domain import Schema, Transactions
from ..domain.categories import category_key
from ..domain.times import DAY, HOUR

Events = NDArray[np.void]
NOBODY = 0
"""The key of a missing card or merchant."""
CATEGORY_BINS = 16
NO_PARTITION = -1

EVENT = np.dtype(
    [
        ("id", "<u8"),
        ("card", "<u8"),
        ("merchant", "<u8"),
        ("time", "<f8"),
        ("amount", "<f4"),
        ("score", "<f4"),  # NaN until it has one
        ("checksum", "<u2"),  # of what was scored, which tells a resend from another transaction under the same id
        ("partition", "<i2"),
        ("category", "u1"),
    ]
)

LAG = HOUR
"""A day's chargebacks count from this long after its end, so that no live transaction waits for another partition."""


def hash_keys(values: Iterable[str], secret: int = 0) -> NDArray[np.uint64]:
    """Cards or merchants as 64 bits. Without the secret, guessing card numbers finds nothing. "" is `NOBODY`."""
    hashes = np.fromiter(map(xxh3_64_intdigest, map(str.encode, values), repeat(secret)), np.uint64)
    return hashes ^ np.uint64(xxh3_64_intdigest(b"", secret))


def make_events(
    schema: Schema,
    transactions: Transactions,
    ids: NDArray[np.uint64],
    cards: NDArray[np.uint64] | None,
    merchants: NDArray[np.uint64] | None,
) -> Events:
    events = np.zeros(len(ids), EVENT)
    events["id"], events["time"], events["amount"] = (
        np.maximum(ids, NOBODY + 1),
        transactions.times,
        transactions.amounts,
    )
    events["card"], events["merchant"] = (NOBODY if keys is None else keys for keys in (cards, merchants))
    events["score"], events["partition"] = np.nan, NO_PARTITION
    if schema.habit_column:
        codes, values = transactions.categories[schema.categorical.index(schema.habit_column)]
        events["category"] = np.array([category_key(value) % CATEGORY_BINS for value in values], np.uint8)[codes]
    return events


def checksums(events: Events, transactions: Transactions) -> NDArray[np.uint16]:
    numbers = transactions.numbers.view(np.uint32).sum(axis=1, dtype=np.uint64)
    total = numbers + transactions.times.view(np.uint64) + events["card"] + events["merchant"] + events["category"]
    return (total % np.uint64(65521)).astype(np.uint16)


def closed_days(times: NDArray[np.float64]) -> NDArray[np.int64]:
    """For each time, the day before which chargebacks count. Days are in UTC, and counted from 1970."""
    return np.floor((times - LAG) / DAY).astype(np.int64)


def first_time_needing(known_through: float) -> float:
    """Transactions from this time on need more than what is known through an earlier one."""
    return float((np.floor(known_through / DAY) + 1) * DAY + LAG)
