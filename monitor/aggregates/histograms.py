"""Counts of transactions and labels by bucket of time and by bin, and the ways of sorting rows into bins."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...domain import Action, Policy, Schema
from ...domain.calendar import event_types
from ...util.jit import compiled
from ..join.columns import Columns
from ..join.labelled import KINDS
from ..join.reorder_buffer import Sources
from ..join.store import TransactionStore
from ..settings import BUCKETS_PER_PERIOD, MonitorSettings
from .grid import BINS, candidate_thresholds, risk_bins

PASSED, REVIEWED, DECLINED = Action.APPROVE.value, Action.REVIEW.value, Action.DECLINE.value
SIDES = len(Action)
"""What was done with a transaction is its side, and the last axis of all counts."""

# In every time zone, an event type changes only on a quarter hour.
_SLOT_SECONDS = 900


class Histogram(NamedTuple):
    first: int
    """The first bucket."""
    transactions: np.ndarray
    """By bucket, bin and side."""
    labels: np.ndarray
    """By kind of label, bucket, bin and side."""
    amounts: np.ndarray
    """Of the labelled transactions, shaped as ``labels``."""

    @classmethod
    def of(cls, first: int, transactions: np.ndarray, labelled: Columns, bins: np.ndarray) -> Histogram:
        histogram = cls(first, transactions, *np.zeros((2, len(KINDS), *transactions.shape)))
        _count_labels(histogram, labelled["bucket"], bins, labelled["action"], labelled["kind"], labelled["money"])
        return histogram

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Histogram:
        return Histogram(self.first, change(self.transactions), change(self.labels), change(self.amounts))


def alerted(by_side: np.ndarray) -> np.ndarray:
    return by_side[..., REVIEWED] + by_side[..., DECLINED]


class Binning(NamedTuple):
    bins: int
    bin_of: Callable[[Columns], np.ndarray]
    """Negative for a row that is left out."""


class BinCounts:
    """The running counts of a store's rows under one binning. Labels change, so they are counted when asked for."""

    def __init__(self, name: str, binning: Binning, store: TransactionStore, settings: MonitorSettings) -> None:
        self._name, self._bin_of, self._store = name, binning.bin_of, store
        self._bucket_seconds = settings.bucket_seconds
        # Rows stay for one horizon, or for two while the labels are stale.
        self._counts = np.zeros((2 * settings.horizon_buckets + 2 * BUCKETS_PER_PERIOD, binning.bins, SIDES))
        for rows in store.chunks():
            self.add(rows)
        store.labelled.keep_bins(name, binning.bin_of)

    def add(self, rows: Columns) -> None:
        first = self._store.state.first
        # Just after the horizon was shortened, the store still holds the rows of the longer one.
        if (lacking := self._store.end + BUCKETS_PER_PERIOD - first - len(self._counts)) > 0:
            self._counts = np.pad(self._counts, ((0, lacking), (0, 0), (0, 0)))
        _count_rows(self._counts, first, self._bucket_seconds, rows["time"], self._bin_of(rows), rows["action"])

    def forget_before(self, first: int) -> None:
        counts, dropped = self._counts, first - self._store.state.first
        kept = max(len(counts) - dropped, 0)
        counts[:kept], counts[kept:] = counts[dropped:], 0

    def transactions(self, first: int, end: int) -> np.ndarray:
        return self._counts[first - self._store.state.first : max(first, end) - self._store.state.first]

    def histogram(self, first: int, end: int) -> Histogram:
        labelled = self._store.labelled.columns()
        return Histogram.of(first, self.transactions(first, end), labelled, labelled[self._name])

    def traffic(self, first: int, end: int) -> np.ndarray:
        """The buckets in a range that hold any transaction."""
        first = max(first, self._store.state.first)
        return _occupied(self.transactions(first, end), first)

    def periods(self, end: int) -> list[int]:
        """The first bucket of each period before ``end`` that holds any transaction."""
        return (np.unique(self.traffic(0, end) // BUCKETS_PER_PERIOD) * BUCKETS_PER_PERIOD).tolist()


def by_risk(sources: Sources, model: str, policy: Policy) -> Binning:
    # The ledger rounds scores to 32 bits. Unless thresholds are too, a score that ties with one falls under it.
    grid = candidate_thresholds(policy).astype(np.float32).astype(np.float64)

    def bin_of(rows: Columns) -> np.ndarray:
        return risk_bins(policy.risk(rows["score"], rows["amount"]), grid, sources.matching(rows["source"], model))

    return Binning(BINS, bin_of)


def by_quarter_hour(bucket_seconds: int) -> Binning:
    def bin_of(rows: Columns) -> np.ndarray:
        times, size, slot = rows["time"], np.uint32(bucket_seconds), np.uint32(_SLOT_SECONDS)
        return (times // slot - times // size * size // slot).astype(np.int32)

    return Binning(math.ceil(bucket_seconds / _SLOT_SECONDS) + 1, bin_of)


def by_shadow_alert(sources: Sources, model: str, shadow: str) -> Binning:
    def bin_of(rows: Columns) -> np.ndarray:
        return np.where(sources.matching(rows["source"], model, shadow), rows["shadow_alert"], np.int32(-1))

    return Binning(2, bin_of)


def split_by_event_type(by_slot: Histogram, schema: Schema, settings: MonitorSettings) -> tuple[list[str], Histogram]:
    """Turn a histogram by quarter hour into one whose first bin is everything and whose others are the named types."""
    buckets, slots, _ = by_slot.transactions.shape
    starts = (by_slot.first + np.arange(buckets)) * settings.bucket_seconds // _SLOT_SECONDS
    times = (starts[:, None] + np.arange(slots)) * float(_SLOT_SECONDS)
    types = event_types(times.ravel(), schema, settings.country)
    masks = np.array([np.ones(times.size), *types.values()]).reshape(len(types) + 1, buckets, slots).swapaxes(0, 1)
    return list(types), by_slot.map(lambda counts: masks @ counts)


def in_one_bin(actions: np.ndarray, labelled: Columns) -> Histogram:
    """Of any transactions and labels, with a single bucket and a single bin."""
    count, zeros = np.bincount(actions, minlength=SIDES).astype(np.float64), np.zeros_like(labelled["bucket"])
    return Histogram.of(0, count.reshape(1, 1, SIDES), labelled | {"bucket": zeros}, zeros.astype(np.int32))


@compiled
def _count_rows(
    counts: np.ndarray, first: int, bucket_seconds: int, times: np.ndarray, bins: np.ndarray, sides: np.ndarray
) -> None:
    for row in range(len(times)):
        bucket = np.int64(times[row] // np.uint32(bucket_seconds)) - first
        if bins[row] >= 0 and 0 <= bucket < len(counts):
            counts[bucket, bins[row], sides[row]] += 1


@compiled
def _occupied(counts: np.ndarray, first: int) -> np.ndarray:
    """The buckets that hold any transaction, given the counts from ``first`` on."""
    buckets, found = np.empty(len(counts), np.int64), 0
    for bucket in range(len(counts)):
        for bin in range(counts.shape[1]):
            if counts[bucket, bin, PASSED] or counts[bucket, bin, REVIEWED] or counts[bucket, bin, DECLINED]:
                buckets[found] = first + bucket
                found += 1
                break
    return buckets[:found]


@compiled
def _count_labels(
    histogram: Histogram,
    buckets: np.ndarray,
    bins: np.ndarray,
    sides: np.ndarray,
    kinds: np.ndarray,
    amounts: np.ndarray,
) -> None:
    for row in range(len(buckets)):
        bucket = buckets[row] - histogram.first
        if bins[row] >= 0 and 0 <= bucket < len(histogram.transactions):
            where = kinds[row], bucket, bins[row], sides[row]
            histogram.labels[where] += 1
            histogram.amounts[where] += amounts[row]
