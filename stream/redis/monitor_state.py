"""The monitor's lease and what it saves. Only the holder of the lease can write."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from ...domain import Deployment, Flag, Snapshot, TauwatchError
from .checkpoint import Checkpoint
from .client import Store, counted
from .entries import before_last, entry_fields
from .label_archive import Archived
from .offsets import read_progress
from .segments import pieces, read_segment

LEASE_SECONDS = 10.0
VERDICTS_KEPT = 1_000_000
_LEDGER_PAGE = 128


class LedgerEntry(NamedTuple):
    id: str
    data: bytes
    retried: bool
    """Whether its transactions had been dead letters."""


class Superseded(Exception):
    """Redis no longer holds what this monitor last saved, so it must load again."""


class MonitorStore:
    def __init__(self, store: Store, holder: str) -> None:
        self._store, self._holder = store, holder
        self._saves = 0

    def take_lease(self) -> bool:
        """False if another monitor holds it."""
        self._saves = self._lease(LEASE_SECONDS)
        return self._saves >= 0

    def renew_lease(self) -> None:
        if self._lease(LEASE_SECONDS) != self._saves:
            raise Superseded("another monitor has taken over, or Redis has lost the last save")

    def release_lease(self) -> None:
        self._lease(0)

    def _lease(self, seconds: float) -> int:
        return self._store.run("lease", "monitor", self._holder, int(seconds * 1000))

    def load(self) -> tuple[Checkpoint, bytes] | None:
        checkpoint, state = self._store.call("hmget", self._store.keys.monitor, ["checkpoint", "state"])
        return checkpoint and (msgspec.json.decode(checkpoint, type=Checkpoint), state)

    def load_rewind(self) -> bytes:
        return self._store.call("hget", self._store.keys.monitor, "rollback")

    def load_segment(self, name: str) -> bytes:
        data = read_segment(self._store, name)
        self.renew_lease()  # only a later save can have deleted it
        if data is None:
            raise TauwatchError(f"the monitor's saved state lacks segment {name}: `tauwatch reset` clears it")
        return data

    def save(
        self,
        checkpoint: Checkpoint,
        state: bytes,
        snapshot: Snapshot,
        flags: Sequence[Flag],
        moved: Deployment | None,
        archived: Archived | None = None,
        rewind: bytes | None = None,
        segments: Mapping[str, bytes] | None = None,
    ) -> None:
        """Saves nothing if this monitor, or the deployment that it would move, is out of date.

        ``rewind`` replaces the state that `Checkpoint.rewind` speaks of. ``segments`` has those that the checkpoint
        names. They are stored first and count from this save on, which deletes all that it does not name.
        """
        encode, obsolete = msgspec.json.encode, self._put_segments(checkpoint, segments or {})
        fields = {"checkpoint": encode(checkpoint), "state": state, "snapshot": encode(snapshot)}
        if rewind is not None:
            fields["rollback"] = rewind
        if not self._store.run(
            "save",
            self._holder,
            self._saves,
            checkpoint.ledger,
            *((moved.revision - 1, encode(moved)) if moved else (0, b"")),
            *counted(chain(*fields.items(), ("clock", snapshot.clock or 0))),
            *counted(archived.entry() if archived else ()),
            *counted(obsolete),
            *chain.from_iterable(counted(chain(*entry_fields(flag).items())) for flag in flags),
        ):
            raise Superseded("its save was refused")
        self._saves += 1

    def _put_segments(self, checkpoint: Checkpoint, segments: Mapping[str, bytes]) -> set[str]:
        """Store the pieces that Redis lacks. Returns those that it has, and that the checkpoint does not need."""
        stored = {field.decode() for field in self._store.call("hkeys", self._store.keys.segments)}
        for name, data in segments.items():
            for field, part in pieces(name):
                if field not in stored:
                    self.renew_lease()
                    if not self._store.run("put_segment", self._holder, self._saves, field, data[part]):
                        raise Superseded("its save was refused")
        needed = checkpoint.segments + (checkpoint.rewind.segments if checkpoint.rewind else [])
        return stored - {field for name in needed for field, _ in pieces(name)}

    def stream_ends(self) -> tuple[str, str]:
        """The last entries of the ledger and of the verdicts."""
        keys = self._store.keys
        return before_last(self._store, keys.ledger, 0).decode(), before_last(self._store, keys.verdicts, 0).decode()

    def ledger_pages(self, after: str, through: str) -> Iterator[list[LedgerEntry]]:
        """Renews the lease as it goes. The entry ``after`` is never trimmed, so if it is gone, Redis was restored."""
        ledger = self._store.keys.ledger
        while after != through:
            self.renew_lease()
            page = [
                LedgerEntry(entry.decode(), data, name == b"retried")
                for entry, fields in self._store.call("xrange", ledger, after, through, _LEDGER_PAGE)
                for name, data in fields.items()
            ]
            if after != "0-0" and (not page or page.pop(0).id != after):
                raise Superseded("Redis has gone back to an earlier state")
            if not page:
                return
            yield page
            after = page[-1].id

    def trim(self, ledger_entry: str | None, matured_before: float, verdict_entry: str) -> None:
        """Delete the blocks before an entry, the matured alerted ids, and old verdicts if all have been read."""
        keys = self._store.keys
        if ledger_entry:
            self._store.call("xtrim", keys.ledger, minid=ledger_entry, approximate=False)
        for ids in (keys.alerted, keys.declined):
            self._store.call("zremrangebyscore", ids, "-inf", f"({matured_before}")
        if self.stream_ends()[1] == verdict_entry:
            self._store.call("xtrim", keys.verdicts, VERDICTS_KEPT)


def read_snapshot(store: Store) -> Snapshot | None:
    stored = store.call("hget", store.keys.monitor, "snapshot")
    return stored and msgspec.json.decode(stored, type=Snapshot)


def read_checkpoint(store: Store) -> Checkpoint | None:
    stored = store.call("hget", store.keys.monitor, "checkpoint")
    return stored and msgspec.json.decode(stored, type=Checkpoint)


def read_state(store: Store) -> bytes | None:
    return store.call("hget", store.keys.monitor, "state")


def read_label_skip(store: Store) -> int:
    return int(store.call("hget", store.keys.inputs, "label_skips") or 0)


def ask_to_skip_labels(store: Store) -> None:
    """The monitor then gives up the unreadable labels that it has met."""
    store.run("put", "inputs", "label_skips", read_label_skip(store) + 1)


def event_time_now(store: Store) -> float:
    """The pipeline's own present, which in a replay is far from the wall clock's."""
    return max([float(store.call("hget", store.keys.monitor, "clock") or 0), *read_progress(store).times.values()])
