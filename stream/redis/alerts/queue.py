"""Working the alerts, on Redis consumer groups."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain, compress
from typing import Any

from ....domain import Alert, TauwatchError
from ....util.retry import through_outages
from ..client import Store
from ..entries import before_last, from_entry, read_entries
from ..monitor_state import event_time_now
from ..workers import new_worker_id
from .backlog import count_waiting, is_declined
from .upkeep import REVIEWERS, SCRIPT_PAGE, tidy
from .verdicts import Verdict

ALERTS_KEPT = 100_000
_BLOCK_SECONDS = 1.0


class AlertQueue:
    """One worker's view of the alerts. Every group gets every alert for review, and shares them among its workers.

    An alert stays with its worker until `resolve` or `ack`. After ``abandoned_after`` seconds another worker gets it.
    ``redis`` and ``name`` default to TAUWATCH_REDIS and TAUWATCH_NAME.
    """

    def __init__(
        self,
        redis: str | Store | None = None,
        name: str | None = None,
        *,
        group: str = REVIEWERS,
        worker: str | None = None,
        abandoned_after: float = 900.0,
    ) -> None:
        self._store = redis if isinstance(redis, Store) else Store.connect(redis, name)
        self._alerts = self._store.keys.alerts
        self.group = group
        self.worker = worker or new_worker_id()
        self._abandoned_ms = int(abandoned_after * 1000)
        self._scanned_to: bytes | str = "0-0"

    def __iter__(self) -> Iterator[Alert]:
        """Alerts one by one, oldest first, without end. It waits while Redis is away."""
        while True:
            yield from through_outages(lambda: self.take(wait=_BLOCK_SECONDS)) or ()

    def take(self, count: int = 1, *, largest_first: bool = False, wait: float = 0.0) -> list[Alert]:
        """Up to ``count`` alerts that nobody in the group is working on, waiting up to ``wait`` seconds for one."""
        if largest_first and self.group != REVIEWERS:
            raise TauwatchError(f"only the group {REVIEWERS!r} can take the largest expected loss first")
        if count < 1:
            raise TauwatchError("take at least one alert")
        deadline = time.monotonic() + wait
        while True:
            newest = before_last(self._store, self._alerts, 0)
            self._join()
            # An alert that is missing from the index has no rank, so it comes last.
            entries = (self._review("largest", count) if largest_first else []) or self._oldest(count)
            left = deadline - time.monotonic()
            if entries or left <= 0:
                return [from_entry(fields, Alert) for _, fields in entries]
            self._store.call("xread", {self._alerts: newest}, 1, max(1, int(min(left, _BLOCK_SECONDS) * 1000)))

    def held(self) -> list[Alert]:
        """The alerts that this worker has taken and not finished, as after a restart under the same name."""
        self._join()
        return [from_entry(fields, Alert) for _, fields in self._for_review(self._read("0", None))]

    def resolve(
        self, alert: Alert | str, verdict: Verdict, *, correct: bool = False, event_time: float | None = None
    ) -> bool:
        """Record a verdict, which becomes a label for the monitor, and finish the alert.

        An alert keeps its first verdict unless ``correct`` is set. Returns whether this call recorded one.
        """
        if verdict not in ("fraud", "legitimate"):
            raise TauwatchError(f"a verdict is 'fraud' or 'legitimate', not {verdict!r}")
        known_at = event_time_now(self._store) if event_time is None else event_time
        return self._settle(alert, verdict, int(correct), known_at) != b"unchanged"

    def ack(self, alert: Alert | str) -> None:
        """Finish an alert for this group, with no verdict."""
        self._settle(alert, "", 0, 0)

    def waiting(self) -> int:
        """How many alerts the reviewers have yet to settle."""
        return count_waiting(self._store)

    def largest(self, count: int, skip: int = 0) -> list[Alert]:
        """Look at the waiting alerts with the largest expected loss, without taking them."""
        entries = self._store.run("peek", skip, skip + count - 1)
        return [from_entry(_fields(flat), Alert) for _, flat in entries]

    def read(self, last: int | None = None, follow: bool = False) -> Iterator[Alert]:
        """Look at every alert, or the ``last`` few, oldest first, without taking them."""
        after = b"0-0" if last is None else before_last(self._store, self._alerts, last)
        return (from_entry(fields, Alert) for _, fields in read_entries(self._store, self._alerts, after, follow))

    def verdicts(self, ids: Sequence[Alert | str]) -> list[str]:
        """Each alert's verdict, or "" where it has none. An id alone means its latest alert."""
        pages = (chain(*map(_identity, page)) for page in _pages(ids))
        return [verdict.decode() for page in pages for verdict in self._store.run("alert_verdicts", *page)]

    def trim(self, kept: int = ALERTS_KEPT) -> None:
        """Delete alerts that every group has finished, except the newest ``kept``. The monitor calls this.

        Fewer are kept while Redis is nearly full. A long job takes several calls.
        """
        tidy(self._store, kept)

    def _join(self) -> None:
        """On every take, since the group is lost when Redis is reset or restored."""
        self._store.run("join_group", self.group)

    def _oldest(self, count: int) -> list[Any]:
        self._scanned_to, abandoned, *_ = self._store.call(
            "xautoclaim", self._alerts, self.group, self.worker, self._abandoned_ms, self._scanned_to, count
        )
        abandoned = self._for_review(self._indexed(abandoned))
        room = count - len(abandoned)
        if not room:
            return abandoned
        return abandoned + (self._review("oldest", room) if self.group == REVIEWERS else self._unread(room))

    def _unread(self, count: int) -> list[Any]:
        entries: list[Any] = []
        while len(entries) < count and (page := self._read(">", count - len(entries))):
            entries += self._for_review(page)
        return entries

    def _for_review(self, entries: list[Any]) -> list[Any]:
        """The others are finished for this group."""
        if declined := [entry for entry, fields in entries if is_declined(fields)]:
            self._store.call("xack", self._alerts, self.group, *declined)
        return [(entry, fields) for entry, fields in entries if not is_declined(fields)]

    def _read(self, after: str, count: int | None) -> list[Any]:
        reply = self._store.call("xreadgroup", self.group, self.worker, {self._alerts: after}, count)
        return self._indexed(reply[0][1] if reply else [])

    def _indexed(self, entries: list[Any]) -> list[Any]:
        """Those that are still in the stream, each of which can then be finished by its id."""
        if deleted := [entry for entry, fields in entries if entry and not fields]:
            self._store.call("xack", self._alerts, self.group, *deleted)
        entries = [(entry, fields) for entry, fields in entries if fields]
        for page in _pages(entries):
            self._store.run("index_alerts", *chain(*((entry, fields[b"transaction_id"]) for entry, fields in page)))
        return entries

    def _review(self, order: str, count: int) -> list[Any]:
        entries: list[Any] = []
        while len(entries) < count:
            wanted = min(count - len(entries), SCRIPT_PAGE)
            taken, stopped_early = self._store.run("reviewers", order, self.worker, wanted, self._abandoned_ms)
            entries += [(entry, _fields(flat)) for entry, flat in taken]
            if len(taken) < wanted and not stopped_early:
                break
        return entries

    def _settle(self, alert: Alert | str, *verdict: Any) -> bytes:
        id, event_time = _identity(alert)
        arguments = (id, event_time, self.group, self.worker, *verdict)
        reply = self._store.run("settle", *arguments)
        if reply == b"not indexed":
            everything = read_entries(self._store, self._alerts)
            self._indexed([(entry, fields) for entry, fields in everything if fields[b"transaction_id"] == id.encode()])
            reply = self._store.run("settle", *arguments)
        if reply in (b"unknown", b"not indexed"):
            raise TauwatchError(f"pipeline {self._store.name!r} has no alert for transaction {id!r}")
        return reply


def were_alerted(store: Store, ids: Sequence[str]) -> list[bool]:
    """For each transaction id, whether it raised an alert within the label horizon."""
    return _are_among(store, store.keys.alerted, ids)


def were_declined(store: Store, ids: Sequence[str]) -> list[bool]:
    """For each transaction id, whether it was declined within the label horizon."""
    return _are_among(store, store.keys.declined, ids)


def earlier_alerts(store: Store, ids: Sequence[str], times: Sequence[float]) -> dict[int, Alert]:
    """By row, the alert of each transaction that has been sent before, if that alert is still in Redis."""
    indexed = store.call("hmget", store.keys.entries, ids)
    found: dict[int, Alert] = {}
    for rows in _pages(list(compress(range(len(ids)), indexed))):
        alerts = store.run("earlier_alerts", *chain(*((ids[row], times[row]) for row in rows)))
        found |= {row: from_entry(_fields(flat), Alert) for row, flat in zip(rows, alerts, strict=True) if flat}
    return found


def _are_among(store: Store, key: str, ids: Sequence[str]) -> list[bool]:
    return [time is not None for time in store.call("zmscore", key, ids)] if ids else []


def _identity(alert: Alert | str) -> tuple[str, float | str]:
    """An id may be used again beyond the horizon, so the event time tells its alerts apart."""
    return (alert, "") if isinstance(alert, str) else (alert.transaction_id, float(alert.event_time))


def _pages(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[first : first + SCRIPT_PAGE] for first in range(0, len(values), SCRIPT_PAGE))


def _fields(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
