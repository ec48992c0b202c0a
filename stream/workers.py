"""Heartbeats, by which `status` knows who is running."""

import os
import socket
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct

from ..domain import ServerUnavailable
from .store import Store

HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 10.0


class Worker(Struct, frozen=True, kw_only=True):
    id: str
    role: Literal["scorer", "monitor"]
    state: str
    seen_at: float = 0.0
    """By Redis's clock, so that the machines' own need not agree."""
    per_second: float = 0.0
    lag: int | None = None
    """Records of the whole topic that are still to be scored."""


def new_worker_id() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{os.urandom(2).hex()}"


def beat(store: Store, worker: Worker) -> None:
    store.run("beat", worker.id, msgspec.json.encode(msgspec.structs.replace(worker, seen_at=_now(store))))


def sign_off(store: Store, worker_id: str) -> None:
    with suppress(ServerUnavailable):
        store.call("hdel", store.keys.workers, worker_id)


def live_workers(store: Store) -> list[Worker]:
    now = _now(store)
    workers = [msgspec.json.decode(stored, type=Worker) for stored in store.call("hvals", store.keys.workers)]
    if gone := [worker.id for worker in workers if now - worker.seen_at > SILENCE_SECONDS]:
        store.call("hdel", store.keys.workers, *gone)
    return sorted((worker for worker in workers if worker.id not in gone), key=lambda worker: (worker.role, worker.id))


def _now(store: Store) -> float:
    seconds, microseconds = store.call("time")
    return seconds + microseconds / 1e6
