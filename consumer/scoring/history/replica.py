"""One scorer's copy of the history. It is Redis's snapshot, the log since then, and what is yet to be committed."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from ....domain import TauwatchError
from ....history.events import EVENT
from ....history.state import History
from ....stream.redis.client import Store
from ....stream.redis.history import (
    START,
    Arrays,
    HistoryGone,
    Snapshot,
    load_snapshot,
    read_head,
    read_log,
    save_snapshot,
    set_unkeyed,
)

log = logging.getLogger(__name__)

_SHORTEST_LOG_BYTES = 1 << 22
# A topic is taken to be unkeyed soon, since that costs only speed, and to be keyed only after long.
_RETURNS_TO_DOUBT, _CROSSING_IF_UNKEYED = 100, 0.1
_RETURNS_TO_TRUST, _CROSSING_IF_KEYED = 20_000, 0.001


class Replica:
    def __init__(self, store: Store, read_only: bool = False) -> None:
        self._store, self._read_only, self.history = store, read_only, History()
        self._snapshot, self._entry = Snapshot(), START
        self._own_entries: set[bytes] = set()
        self._logged_bytes = 0
        self._thread = ThreadPoolExecutor(1, "history-snapshot")
        self._saving: Future[None] | None = None
        self.unkeyed = False

    def committed(self, entry: bytes | None, batches: int = 1) -> None:
        """The oldest batches that were observed tentatively are now in the log."""
        self.history.confirm(batches)
        if entry:
            self._own_entries.add(entry)

    def catch_up(self) -> None:
        """Take back what was not committed, and add what other scorers have."""
        self.history.undo()
        lost: Snapshot | None = None
        while True:
            snapshot, self.unkeyed = read_head(self._store)
            if snapshot == lost:
                raise TauwatchError(
                    f"Redis has lost a part of the history of pipeline {self._store.name!r}: restore it, or start "
                    "again after `tauwatch reset`, with `consume --warm`"
                )
            must_load = snapshot.since != self._snapshot.since or (self._entry == START and snapshot != self._snapshot)
            try:
                if must_load or not self._followed(snapshot):
                    self._load(snapshot)
                    self._follow()
                return self._judge_keying()
            except HistoryGone:
                self._snapshot, self._entry, lost = Snapshot(), START, snapshot

    def _judge_keying(self) -> None:
        """Tell the other scorers whether cards stay in their partitions."""
        history = self.history
        if history.returned >= (_RETURNS_TO_TRUST if self.unkeyed else _RETURNS_TO_DOUBT):
            unkeyed = history.crossed > history.returned * (
                _CROSSING_IF_KEYED if self.unkeyed else _CROSSING_IF_UNKEYED
            )
            if unkeyed != self.unkeyed and not self._read_only:
                set_unkeyed(self._store, unkeyed)
            self.unkeyed, history.returned, history.crossed = unkeyed, 0, 0

    def compact(self) -> None:
        """Right after `catch_up`. Once the log is half as large as the history, a snapshot replaces it."""
        arrays = self.history.arrays()
        is_due = self._logged_bytes > max(_SHORTEST_LOG_BYTES, sum(map(len, arrays)) // 2)
        if is_due and (self._saving is None or self._saving.done()):
            self._logged_bytes = 0
            self._saving = self._thread.submit(self._save, list(map(np.copy, arrays)), self._entry, self._snapshot)

    def close(self) -> None:
        self._thread.shutdown()

    def _followed(self, snapshot: Snapshot) -> bool:
        if snapshot != self._snapshot:
            self._snapshot, self._logged_bytes = snapshot, 0
        try:
            self._follow()
        except HistoryGone:
            return False
        return not self._own_entries  # one that the log lacks was lost in a failover

    def _follow(self) -> None:
        for page in read_log(self._store, self._entry):
            if self._entry == START and read_head(self._store).snapshot != self._snapshot:
                raise HistoryGone  # the log may have been shortened just now
            others = b"".join(events for entry, events in page if entry not in self._own_entries)
            self.history.add(np.frombuffer(bytearray(others), EVENT))
            self._own_entries -= {entry for entry, _ in page}
            self._entry = page[-1][0]
            self._logged_bytes += sum(len(events) for _, events in page)

    def _load(self, snapshot: Snapshot) -> None:
        # The old one goes first, so that there need be no room for both.
        chargebacks, self.history = self.history.chargebacks, History()
        self._snapshot, self._entry, self._own_entries, self._logged_bytes = Snapshot(), START, set(), 0
        self.history.add_labels(chargebacks)
        self.history = History(load_snapshot(self._store, snapshot))
        self.history.add_labels(chargebacks)
        self._snapshot, self._entry = snapshot, snapshot.entry.encode()

    def _save(self, arrays: Arrays, entry: bytes, before: Snapshot) -> None:
        try:
            save_snapshot(self._store, arrays, entry, before)
        except TauwatchError as error:  # the log stays, so nothing is lost
            log.warning("The history's log could not be shortened: %s", error)
