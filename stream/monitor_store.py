"""The monitor's lease and what it saves. Only the holder of the lease can write."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal

import msgspec
from msgspec import Struct

from ..domain import Deployment, Flag, Snapshot
from .entries import entry_fields
from .label_wire import ReplayProgress
from .progress import read_progress
from .store import Store, counted

LEASE_SECONDS = 10.0
VERDICTS_KEPT = 1_000_000
_LEDGER_PAGE = 128


class Checkpoint(Struct, kw_only=True):
    """How far the saved state has read, and the settings that it was made with."""

    horizon: float
    alert_action: Literal["review", "decline"] = "review"
    auto: bool = False
    ledger: str = "0-0"
    verdicts: str = "0-0"
    labels: dict[int, int] = {}
    labels_topic_id: str = ""
    marked_time: float = 0.0
    """The newest time that a mark has vouched for."""
    replay: ReplayProgress | None = None
    unreadable_labels: int = 0


class MonitorStore:
    def __init__(self, store: Store, holder: str) -> None:
        self._store, self._holder = store, holder

    def hold_lease(self) -> int | None:
        """Take or renew the lease, and return how many saves there have been. None if another monitor holds it."""
        saves = self._store.run("lease", self._holder, int(LEASE_SECONDS * 1000))
        return None if saves < 0 else saves

    def release_lease(self) -> None:
        self._store.run("lease", self._holder, 0)

    def load(self) -> tuple[Checkpoint, bytes] | None:
        checkpoint, state = self._store.call("hmget", self._store.keys.monitor, ["checkpoint", "state"])
        return checkpoint and (msgspec.json.decode(checkpoint, type=Checkpoint), state)

    def save(
        self,
        saves: int,
        checkpoint: Checkpoint,
        state: bytes,
        snapshot: Snapshot,
        flags: Sequence[Flag],
        moved: Deployment | None,
    ) -> bool:
        """False, with nothing written, if this monitor or its view of the deployment is out of date."""
        encode = msgspec.json.encode
        fields = {"checkpoint": encode(checkpoint), "state": state, "snapshot": encode(snapshot)}
        return bool(
            self._store.run(
                "save",
                self._holder,
                saves,
                *((moved.revision - 1, encode(moved)) if moved else (0, b"")),
                *counted(chain(*fields.items(), ("clock", snapshot.clock or 0))),
                *chain.from_iterable(counted(chain(*entry_fields(flag).items())) for flag in flags),
            )
        )

    def ledger_end(self) -> str:
        newest = self._store.call("xrevrange", self._store.keys.ledger, count=1)
        return newest[0][0].decode() if newest else "0-0"

    def has_ledger_entry(self, entry: str) -> bool:
        """False once Redis has gone back to an older snapshot."""
        return entry == "0-0" or bool(self._store.call("xrange", self._store.keys.ledger, entry, entry))

    def ledger_pages(self, after: str, through: str) -> Iterator[list[tuple[str, bytes]]]:
        while after != through:
            page = self._store.call("xrange", self._store.keys.ledger, f"({after}", through, _LEDGER_PAGE)
            if not page:
                return
            yield [(entry.decode(), fields[b"b"]) for entry, fields in page]
            after = page[-1][0].decode()

    def trim(self, first_live_block: str, matured_before: float, verdicts_read: bool) -> None:
        keys = self._store.keys
        self._store.call("xtrim", keys.ledger, minid=first_live_block, approximate=False)
        self._store.call("zremrangebyscore", keys.alerted, "-inf", f"({matured_before}")
        if verdicts_read:
            self._store.call("xtrim", keys.verdicts, VERDICTS_KEPT)


def read_snapshot(store: Store) -> Snapshot | None:
    stored = store.call("hget", store.keys.monitor, "snapshot")
    return stored and msgspec.json.decode(stored, type=Snapshot)


def read_checkpoint(store: Store) -> Checkpoint | None:
    stored = store.call("hget", store.keys.monitor, "checkpoint")
    return stored and msgspec.json.decode(stored, type=Checkpoint)


def event_time_now(store: Store) -> float:
    """The pipeline's own present, which in a replay is far from the wall clock's."""
    return max([float(store.call("hget", store.keys.monitor, "clock") or 0), *read_progress(store).times.values()])
