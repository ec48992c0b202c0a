"""The transactions that have a label."""

from collections.abc import Mapping

import numpy as np

from .columns import Columns, pick, stack
from .id_table import IdTable
from .join import LABEL, resolve
from .views import CHARGEBACK, FRESH_CHARGEBACK, REVERSAL, VERDICT_FRAUD, VERDICT_LEGITIMATE, View

ROW = {
    "id": np.uint64,
    "time": np.uint32,
    "score": np.float32,
    "amount": np.float32,
    "entity": np.uint32,
    "source": np.uint16,
    "alert": np.bool_,
    "shadow_alert": np.bool_,
}
VIEWS = ("risk", "calendar", "shadow")
_DERIVED = {"bucket": np.int64, "kind": np.int8, "money": np.float64} | dict.fromkeys(VIEWS, np.int32)

# Multiples of a power of two add up exactly, so the order in which labels came cannot change a sum.
_MONEY_UNITS = 2.0**16


class Cases(IdTable):
    """Each holds its transaction, the label that stands, and its cell in each view."""

    def __init__(self, step: int) -> None:
        super().__init__(ROW | LABEL | _DERIVED)
        self._step = step

    def merge(self, labels: Columns, rows: Columns, views: Mapping[str, View], live_from: int) -> tuple[int, int]:
        """Apply labels, one to an id and in order of id, to their rows.

        Returns how many transactions got their first label, and how many their first chargeback.
        """
        self.make_room(len(labels["id"]), live_from)
        before = self.size
        places = self.place(labels["id"], live_from)
        chargebacks = np.count_nonzero(labels["is_chargeback"])
        if (known := places < before).any():
            earlier = pick({name: self[name] for name in LABEL}, places[known])
            chargebacks -= np.count_nonzero(earlier["is_chargeback"] & labels["is_chargeback"][known])
            labels = resolve(stack([earlier, labels]))
        derived = {name: view.cell_of(rows) for name, view in views.items()}
        derived["bucket"] = rows["time"] // self._step
        derived["money"] = np.rint(np.abs(np.nan_to_num(rows["amount"]), dtype=np.float64) * _MONEY_UNITS)
        derived["money"] /= _MONEY_UNITS
        derived["kind"] = _kinds(labels)
        self.write(places, rows | labels | derived)
        return self.size - before, int(chargebacks)

    def count_through(self, time: float) -> None:
        """Let the chargebacks up to a time count as evidence."""
        places = np.flatnonzero(self["is_chargeback"] & ~self["counted"])
        places = places[self["label_time"][places] <= time]
        self["counted"][places] = True
        self["kind"][places[self["kind"][places] == FRESH_CHARGEBACK]] = CHARGEBACK

    def chargebacks_by_bucket(self, first: int, end: int) -> np.ndarray:
        buckets = self["bucket"][self["counted"]] - first
        return np.bincount(buckets[buckets >= 0], minlength=end - first).astype(np.float64)

    def labels(self, live_from: int) -> Columns:
        return pick({name: self[name] for name in LABEL}, self["time"] >= live_from)


def _kinds(labels: Columns) -> np.ndarray:
    fraud = labels["is_fraud"]
    unreviewed = np.where(fraud, np.where(labels["counted"], CHARGEBACK, FRESH_CHARGEBACK), REVERSAL)
    return np.where(labels["reviewed"], np.where(fraud, VERDICT_FRAUD, VERDICT_LEGITIMATE), unreviewed)
