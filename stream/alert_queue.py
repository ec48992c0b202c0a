"""Working the alerts, on Redis consumer groups."""

import time
from collections.abc import Iterator
from typing import Any, Literal

from ..domain import Alert, TauwatchError
from .entries import before_last, from_entry, read_entries
from .monitor_store import event_time_now
from .store import Store
from .workers import new_worker_id

REVIEWERS = "reviewers"
ALERTS_KEPT = 100_000
Verdict = Literal["fraud", "legitimate"]
_SCRIPT_PAGE = 500
_BLOCK_SECONDS = 1.0


class AlertQueue:
    """One worker's view of the alerts. Every group gets every alert, and shares them out among its workers.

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
        """Alerts one by one, oldest first, without end."""
        while True:
            yield from self.take(wait=_BLOCK_SECONDS)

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
            entries = self._review("largest", count) if largest_first else self._oldest(count)
            left = deadline - time.monotonic()
            if entries or left <= 0:
                return [from_entry(fields, Alert) for _, fields in entries]
            self._store.call("xread", {self._alerts: newest}, 1, max(1, int(min(left, _BLOCK_SECONDS) * 1000)))

    def held(self) -> list[Alert]:
        """The alerts that this worker has taken and not finished, as after a restart under the same name."""
        self._join()
        return [from_entry(fields, Alert) for _, fields in self._read("0", None)]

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
        self._settle(alert, "", 0)

    def waiting(self) -> int:
        """How many alerts the reviewers have yet to settle."""
        return self._store.call("zcard", self._store.keys.waiting)

    def largest(self, count: int, skip: int = 0) -> list[Alert]:
        """Look at the waiting alerts with the largest expected loss, without taking them."""
        entries = self._store.run("peek", skip, skip + count - 1)
        return [from_entry(_fields(flat), Alert) for _, flat in entries]

    def read(self, last: int | None = None, follow: bool = False) -> Iterator[Alert]:
        """Look at every alert, or the ``last`` few, oldest first, without taking them."""
        after = b"0-0" if last is None else before_last(self._store, self._alerts, last)
        return (from_entry(fields, Alert) for _, fields in read_entries(self._store, self._alerts, after, follow))

    def verdicts(self, ids: list[str]) -> list[str]:
        """Each alert's verdict, or "" where it has none."""
        stored = self._store.call("hmget", self._store.keys.entries, ids)
        return [(entry or b"").decode().partition(" ")[2].partition(" ")[0] for entry in stored]

    def trim(self, kept: int = ALERTS_KEPT) -> None:
        """Delete alerts that every group has finished, except the newest ``kept``. The monitor calls this."""
        if self._store.call("xlen", self._alerts) <= kept:
            return
        if any(group["name"].decode() == REVIEWERS for group in self._store.call("xinfo_groups", self._alerts)):
            while self._store.run("reviewers", "oldest", REVIEWERS, self.worker, 0)[1]:
                pass
        while self._store.run("trim_alerts", kept, _SCRIPT_PAGE):
            pass

    def _join(self) -> None:
        """On every take, since the group is lost when Redis is reset or restored."""
        try:
            self._store.call("xgroup_create", self._alerts, self.group, "0", mkstream=True)
        except TauwatchError as error:
            if "BUSYGROUP" not in str(error):
                raise

    def _oldest(self, count: int) -> list[Any]:
        self._scanned_to, abandoned, *_ = self._store.call(
            "xautoclaim", self._alerts, self.group, self.worker, self._abandoned_ms, self._scanned_to, count
        )
        room = count - len(abandoned)
        if not room:
            return abandoned
        return abandoned + (self._review("oldest", room) if self.group == REVIEWERS else self._read(">", room))

    def _read(self, after: str, count: int | None) -> list[Any]:
        reply = self._store.call("xreadgroup", self.group, self.worker, {self._alerts: after}, count)
        return reply[0][1] if reply else []

    def _review(self, order: str, count: int) -> list[Any]:
        entries: list[Any] = []
        while len(entries) < count:
            wanted = min(count - len(entries), _SCRIPT_PAGE)
            taken, stopped_early = self._store.run(
                "reviewers", order, REVIEWERS, self.worker, wanted, self._abandoned_ms
            )
            entries += [(entry, _fields(flat)) for entry, flat in taken]
            if len(taken) < wanted and not stopped_early:
                break
        return entries

    def _settle(self, alert: Alert | str, *verdict: Any) -> bytes:
        id = alert if isinstance(alert, str) else alert.transaction_id
        outcome = self._store.run("settle", id, self.group, REVIEWERS, *verdict)
        if outcome == b"unknown":
            raise TauwatchError(f"pipeline {self._store.name!r} has no alert for transaction {id!r}")
        return outcome


def _fields(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))
