"""The frauds that were known of each merchant and card by the start of a day.

They follow from the recent transactions and the chargebacks alone, whatever order those came in and whatever has come
since. So every scorer finds the same, although a merchant's transactions are in all partitions.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..domain.times import DAY
from ..util.jit import compiled
from . import columns as at
from .columns import WINDOWS
from .table import ABSENT, KeyedRows

RECENT = np.dtype(
    [("key", "<u8"), ("card", "<i4"), ("merchant", "<i4"), ("score", "<f4"), ("checksum", "<u2"), ("day", "<u2")]
)
"""A transaction, by its id. Its card and its merchant are places in their own tables."""
_WINDOWS = np.array(WINDOWS)
_BAND_OF_AGE = np.append(len(WINDOWS), _WINDOWS.searchsorted(np.arange(1, WINDOWS[-1] + 2))).astype(np.uintp)


class KnownFrauds(NamedTuple):
    """The cards and the merchants with a known fraud, as sorted places, each with its part of a history."""

    cards: NDArray[np.int32]
    of_cards: NDArray[np.float32]
    merchants: NDArray[np.int32]
    of_merchants: NDArray[np.float32]


def known_frauds(recent: KeyedRows, chargebacks: NDArray[np.void], day: int, merchant_count: int) -> KnownFrauds:
    """``chargebacks`` are in order of time. A reversal undoes the chargeback before it."""
    first, end = np.searchsorted(chargebacks["time"], [(day - WINDOWS[-1] - 1) * DAY, day * DAY])
    newest_first = chargebacks[first:end][::-1]
    ids, newest = np.unique(newest_first["id"], return_index=True)
    rows = recent.find(ids[newest_first["is_fraud"][newest]])
    frauds = recent.rows[rows[rows != ABSENT]]
    ages = day - frauds["day"].astype(np.int64)
    inside = (ages > 0) & (ages <= WINDOWS[-1])
    cards, (_, last, *_, count) = _by_key(frauds["card"], ages, inside)
    merchants, of_merchants = _by_key(frauds["merchant"], ages, inside)
    places = np.full(merchant_count + 1, ABSENT, np.int32)
    places[merchants] = np.arange(len(merchants))
    bands = np.zeros((len(merchants) + 1, len(WINDOWS) + 1), np.int64)
    if len(merchants):
        _count_transactions(recent.rows, places, day, bands)
    rates = of_merchants[2:] / (bands[1:, :-1].cumsum(axis=1).T + 1)
    return KnownFrauds(cards, _rows([count, last]), merchants, _rows([*of_merchants, *rates]))


def _by_key(keys: NDArray[np.int32], ages: NDArray[np.int64], wanted: NDArray[np.bool_]) -> tuple[np.ndarray, ...]:
    """The keys. Then by key: the ages of its first and its last fraud, and its frauds in each window."""
    wanted = wanted & (keys != ABSENT)
    order = np.lexsort((ages[wanted], keys[wanted]))
    keys, ages = keys[wanted][order], ages[wanted][order]
    starts, ends = np.flatnonzero(np.diff(keys, prepend=ABSENT)), np.flatnonzero(np.diff(keys, append=ABSENT))
    counts = np.add.reduceat(ages <= _WINDOWS[:, None], starts, axis=1, dtype=np.int64)
    return keys[starts], np.vstack([ages[ends], ages[starts], counts])


def _rows(columns: list[np.ndarray]) -> NDArray[np.float32]:
    return np.array(columns, np.float32).T.copy()


@compiled
def _count_transactions(recent: np.ndarray, places: np.ndarray, day: int, bands: np.ndarray) -> None:
    """By the merchant's place plus 1, and by the shortest window that they are in. It takes no branch."""
    for row in range(len(recent)):
        age = min(np.uint64(day - np.int64(recent[row].day)), np.uint64(len(_BAND_OF_AGE) - 1))
        bands[np.uintp(places[recent[row].merchant] + 1), _BAND_OF_AGE[age]] += 1


def write(known: KnownFrauds, rows: np.ndarray, cards: np.ndarray, merchants: np.ndarray, history: np.ndarray) -> None:
    """Into some rows of a history, given every row's card and merchant."""
    _write(known.cards, known.of_cards, rows, cards, history, at.CARD_FRAUDS)
    _write(known.merchants, known.of_merchants, rows, merchants, history, at.MERCHANT_FIRST_AGE)


@compiled
def _write(
    known: np.ndarray, values: np.ndarray, rows: np.ndarray, keys: np.ndarray, history: np.ndarray, first: int
) -> None:
    for row in rows[: len(rows) if len(known) else 0]:
        place = np.searchsorted(known, keys[row])
        if place < len(known) and known[place] == keys[row]:
            for column in range(values.shape[1]):
                history[row, first + column] = values[place, column]
