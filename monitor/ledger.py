"""The transactions inside the horizon, each id once, joined to their labels and counted in each view."""

import numpy as np
from msgspec import Struct, field

from .cases import ROW, Cases
from .columns import Columns, empty, pick, run_ends, stack
from .id_table import IdTable
from .join import LABEL, NO_LABELS
from .settings import BUCKETS_PER_PERIOD, MonitorSettings
from .views import REVERSAL, Tally, View, count_labels, count_rows, occupied

_RECOUNT_ROWS = 1 << 16


class LedgerState(Struct):
    """What the blocks in Redis cannot give back."""

    first: int = 0
    """The oldest bucket whose rows are kept."""
    newest_time: int | None = None
    duplicates: int = 0
    matched: int = 0
    chargebacks: int = 0
    late: int = 0
    late_chargebacks: int = 0
    """Those of the late labels that told of a fraud for the first time."""
    labels: Columns = field(default_factory=lambda: empty(LABEL))
    """Those of the cases, while the state is saved."""
    echoes: Columns = field(default_factory=lambda: empty({"id": np.uint64, "time": np.uint32}))
    """Duplicates with a time of their own. They may outlive their original in Redis, and must not pass for new."""


class Ledger:
    def __init__(self, settings: MonitorSettings, state: LedgerState) -> None:
        self.state = state
        self.cases = Cases(settings.step)
        self._step, self._span = settings.step, settings.span
        self._rows = IdTable(ROW)
        self._views: dict[str, View] = {}
        self._counts: dict[str, np.ndarray] = {}
        # Sorted ids of dropped rows, with the bucket they were dropped at: they tell a late label from an unknown one.
        self._dropped: list[tuple[int, np.ndarray]] = []

    @property
    def live_from(self) -> int:
        return self.state.first * self._step

    @property
    def end(self) -> int:
        """The bucket after the newest transaction's."""
        return self.state.first if self.state.newest_time is None else self.state.newest_time // self._step + 1

    def set_view(self, name: str, view: View) -> None:
        # Rows stay for one horizon, or for two while the labels are stale.
        counts = np.zeros((2 * self._span + 2 * BUCKETS_PER_PERIOD, view.cells, 2))
        self._views[name], self._counts[name] = view, counts
        for start in range(0, self._rows.size, _RECOUNT_ROWS):
            self._count(name, self._rows.rows(slice(start, min(start + _RECOUNT_ROWS, self._rows.size))))
        self.cases[name][:] = view.cell_of(self.cases.rows(slice(self.cases.size)))

    def drop_view(self, name: str) -> None:
        self._views.pop(name, None)
        self._counts.pop(name, None)

    def reserve(self, count: int) -> None:
        """Grow at once to hold so many rows, and not by steps that each index all of them again."""
        if count > self._rows.size:
            self._make_room(count - self._rows.size)

    def add(self, rows: Columns) -> None:
        repeats, echoes = self._insert(rows)
        self.state.duplicates += repeats
        if echoes is not None:
            self.state.echoes = stack([self.state.echoes, echoes])

    def restore(self, rows: Columns) -> None:
        """Take back rows that were counted before the state was saved."""
        echoes = self.state.echoes
        if len(echoes["id"]):
            rows = pick(rows, ~np.isin(rows["id"] + rows["time"], echoes["id"] + echoes["time"]))
        self._insert(rows)

    def restore_labels(self) -> None:
        labels, self.state.labels = self.state.labels, empty(LABEL)
        places = self._rows.find(labels["id"], self.live_from)
        self.cases.merge(pick(labels, places >= 0), self._rows.rows(places[places >= 0]), self._views, self.live_from)

    def join(self, labels: Columns, open_from: int) -> Columns:
        """Apply labels, one to an id, to the transactions from a bucket on. Returns those whose id is unknown."""
        places = self._rows.find(labels["id"], max(self.live_from, open_from * self._step))
        if not (found := places >= 0).all():
            rest = pick(labels, ~found)
            late = self.remembers(rest["id"])
            news = (self.cases.find(rest["id"], 0) < 0) & rest["is_chargeback"] & rest["is_fraud"]
            self.state.late += int(np.count_nonzero(late))
            self.state.late_chargebacks += int(np.count_nonzero(late & news))
            unknown, labels, places = pick(rest, ~late), pick(labels, found), places[found]
        else:
            unknown = NO_LABELS
        if len(places):
            matched, chargebacks = self.cases.merge(labels, self._rows.rows(places), self._views, self.live_from)
            self.state.matched += matched
            self.state.chargebacks += chargebacks
        return unknown

    def open_rows(self, ids: np.ndarray, open_from: int) -> Columns:
        """The rows with these ids that still take labels."""
        places = self._rows.find(ids, max(self.live_from, open_from * self._step))
        return self._rows.rows(places[places >= 0])

    def remembers(self, ids: np.ndarray) -> np.ndarray:
        """Which ids were seen, as far back as memory reaches: at least half a horizon past their maturing."""
        seen = self._rows.find(ids, 0) >= 0
        for _, dropped in self._dropped:
            seen |= dropped[np.minimum(np.searchsorted(dropped, ids), len(dropped) - 1)] == ids
        return seen

    def counts(self, name: str, first: int, end: int) -> np.ndarray:
        """Transactions by bucket, cell and alert."""
        return self._counts[name][first - self.state.first : max(first, end) - self.state.first]

    def tally(self, name: str, first: int, end: int) -> Tally:
        transactions = self.counts(name, first, end)
        shape = (REVERSAL + 1, *transactions.shape)
        tally, cases = Tally(first, transactions, np.zeros(shape), np.zeros(shape)), self.cases
        count_labels(tally, cases["bucket"], cases[name], cases["alert"], cases["kind"], cases["money"])
        return tally

    def traffic(self, name: str, first: int, end: int) -> np.ndarray:
        """The buckets in a range that hold any transaction of a view."""
        first = max(first, self.state.first)
        return occupied(self.counts(name, first, end), first)

    def forget_before(self, first: int) -> None:
        passed, self.state.first = first - self.state.first, first
        for counts in self._counts.values():
            kept = max(len(counts) - passed, 0)
            counts[:kept], counts[kept:] = counts[passed:], 0
        self.state.echoes = pick(self.state.echoes, self.state.echoes["time"] >= self.live_from)
        self._dropped = [(bucket, ids) for bucket, ids in self._dropped if first - bucket <= self._span // 2]

    def _make_room(self, count: int) -> None:
        if len(dropped := self._rows.make_room(count, self.live_from)):
            dropped.sort()
            self._dropped.append((self.state.first, dropped))

    def _insert(self, rows: Columns) -> tuple[int, Columns | None]:
        """Returns the number of duplicates, and those of them whose time differs from their original's."""
        table, count, echoes = self._rows, len(rows["id"]), None
        self._make_room(count)
        start = table.size
        places = table.place(rows["id"], self.live_from)
        if table.size - start == count:
            table.write(slice(start, table.size), rows)
        else:
            # Of the copies that come together the earliest stands, so that their order does not matter.
            order = np.lexsort((rows["amount"], rows["score"], rows["revision"], rows["time"], places))[::-1]
            firsts = order[run_ends(places[order])]
            firsts = firsts[places[firsts] >= start]
            table.write(places[firsts], pick(rows, firsts))
            echoes = pick({"id": rows["id"], "time": rows["time"]}, rows["time"] != table["time"][places])
        added = table.rows(slice(start, table.size))
        for name in self._views:
            self._count(name, added)
        return count - (table.size - start), echoes

    def _count(self, name: str, rows: Columns) -> None:
        cells = self._views[name].cell_of(rows)
        count_rows(self._counts[name], self.state.first, self._step, rows["time"], cells, rows["alert"])
