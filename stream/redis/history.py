"""The history of cards and merchants in Redis: a log that every commit adds to, and a snapshot of its older part."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ...domain import TauwatchError
from .client import Store, counted
from .entries import before_last
from .segments import PIECE_BYTES

START = b"0-0"
_PAGE_ENTRIES = 64
# Scorers read the log every second, so one that has missed more than this was cut off, and loads the snapshot.
_LOG_KEPT_SECONDS = 60

Arrays = list[NDArray[np.uint8]]


class HistoryGone(Exception):
    """Redis no longer has the part that was to be read. A newer snapshot holds it, or Redis has gone back in time."""


class Snapshot(Struct, frozen=True):
    name: str = ""
    sizes: tuple[int, ...] = ()
    """Of its arrays, in bytes."""
    entry: str = START.decode()
    """It holds the log up to this entry, and perhaps some later ones."""
    since: float | None = None
    """If a warm start has replaced the history, the event time that it went back to."""

    def pieces(self) -> Iterator[tuple[str, int, slice]]:
        """Each field, its array, and its bytes in that."""
        for array, size in enumerate(self.sizes):
            for start in range(0, size, PIECE_BYTES):
                yield f"{self.name}:{array}:{start}", array, slice(start, start + PIECE_BYTES)


class Head(NamedTuple):
    snapshot: Snapshot
    unkeyed: bool
    """Whether a card's transactions come in several partitions."""


def read_head(store: Store) -> Head:
    snapshot, unkeyed = store.call("hmget", store.keys.history_state, "snapshot", "unkeyed")
    return Head(msgspec.json.decode(snapshot, type=Snapshot) if snapshot else Snapshot(), unkeyed == b"1")


def set_unkeyed(store: Store, unkeyed: bool) -> None:
    store.call("hset", store.keys.history_state, "unkeyed", int(unkeyed))


def log_end(store: Store) -> bytes:
    return before_last(store, store.keys.history, 0)


def read_log(store: Store, after: bytes) -> Iterator[list[tuple[bytes, bytes]]]:
    """Pages of the later entries, each with its packed events."""
    while True:
        page = store.call("xrange", store.keys.history, after, "+", _PAGE_ENTRIES)
        if after != START and not (page and page[0][0] == after):
            raise HistoryGone
        if entries := [(entry, fields[b"events"]) for entry, fields in page if entry != after]:
            yield entries
        if len(page) < _PAGE_ENTRIES:
            return
        after = page[-1][0]


def load_snapshot(store: Store, snapshot: Snapshot) -> Arrays:
    arrays = [np.empty(size, np.uint8) for size in snapshot.sizes]
    for field, array, place in snapshot.pieces():
        if (piece := store.call("hget", store.keys.history_state, field)) is None:
            raise HistoryGone
        arrays[array][place] = np.frombuffer(piece, np.uint8)
    return arrays


def save_snapshot(
    store: Store, arrays: Sequence[NDArray[np.uint8]], entry: bytes, before: Snapshot, since: float | None = None
) -> bool:
    """False, with nothing changed, if another has replaced ``before`` meanwhile. A warm start gives ``since``."""
    name = uuid.uuid4().hex[:12]
    snapshot = Snapshot(name, tuple(map(len, arrays)), entry.decode(), before.since if since is None else since)
    fields = [field for field, _, _ in snapshot.pieces()]
    try:
        for field, array, place in snapshot.pieces():
            store.call("hset", store.keys.history_state, field, arrays[array][place].data)
    except TauwatchError:
        with suppress(TauwatchError):  # or else the next snapshot does
            store.call("hdel", store.keys.history_state, "", *fields)
        raise
    kept_from = min(int(entry.partition(b"-")[0]), int((store.time() - _LOG_KEPT_SECONDS) * 1000))
    encoded = msgspec.json.encode(snapshot)
    return bool(store.run("save_history", before.name, encoded, entry, kept_from, *counted(fields)))
