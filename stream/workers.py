"""Heartbeats, by which `status` knows who is running."""

import os
import socket
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..domain import Clock, ServerUnavailable
from .store import Store

HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 10.0
WATCHING = "watching"
"""The state of the active monitor."""
Role = Literal["scorer", "monitor"]


class Worker(Struct, frozen=True, kw_only=True):
    id: str
    role: Role
    state: str
    seen_at: float = 0.0
    """By Redis's clock, so that the machines' own need not agree."""
    per_second: float = 0.0
    lag: int | None = None
    """Records of the whole topic that are still to be scored."""


def new_worker_id() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"


class Heartbeat:
    def __init__(self, store: Store, role: Role, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._beaten_at, self._counted = clock.time(), 0
        self.latest = Worker(id=new_worker_id(), role=role, state="starting")
        self.total = 0

    @property
    def state(self) -> str:
        return self.latest.state

    def count(self, records: int) -> None:
        self.total += records

    def silent_for(self) -> float:
        return self._clock.time() - self._beaten_at

    def beat(self, state: str, lag: int | None = None) -> None:
        per_second = (self.total - self._counted) / max(self.silent_for(), HEARTBEAT_SECONDS)
        worker = replace(self.latest, state=state, lag=lag, per_second=per_second, seen_at=_now(self._store))
        self._store.run("put", "workers", worker.id, msgspec.json.encode(worker))
        self.latest, self._beaten_at, self._counted = worker, self._clock.time(), self.total

    def sign_off(self) -> None:
        with suppress(ServerUnavailable):
            self._store.call("hdel", self._store.keys.workers, self.latest.id)


def live_workers(store: Store) -> list[Worker]:
    now = _now(store)
    workers = [msgspec.json.decode(stored, type=Worker) for stored in store.call("hvals", store.keys.workers)]
    if gone := [worker.id for worker in workers if now - worker.seen_at > SILENCE_SECONDS]:
        store.call("hdel", store.keys.workers, *gone)
    return sorted((worker for worker in workers if worker.id not in gone), key=lambda worker: (worker.role, worker.id))


def _now(store: Store) -> float:
    seconds, microseconds = store.call("time")
    return seconds + microseconds / 1e6
