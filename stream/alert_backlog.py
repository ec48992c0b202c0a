"""How many alerts Redis holds, and which group keeps them there."""

from typing import Any, NamedTuple

from .alert_queue import REVIEWERS
from .store import Store

# What the three indexes hold for an alert, and what the stream adds to the length of its values.
_OVERHEAD_BYTES = 370


class Backlog(NamedTuple):
    alerts: int
    bytes: int
    """An estimate of what they hold in Redis."""
    unfinished: int
    """Alerts that cannot be trimmed. Trimming goes oldest first, so that is all of them if the oldest is open."""
    group: str | None
    """The group that is furthest behind."""


def read_backlog(store: Store) -> Backlog:
    oldest = store.call("xrange", store.keys.alerts, count=1)
    alerts = store.call("xlen", store.keys.alerts)
    groups = store.call("xinfo_groups", store.keys.alerts) if store.call("exists", store.keys.alerts) else []
    if not oldest:
        return Backlog(0, 0, 0, groups[0]["name"].decode(errors="replace") if groups else None)
    entry, fields = oldest[0]
    size = alerts * (_OVERHEAD_BYTES + sum(map(len, fields.values())))
    if not groups:
        return Backlog(alerts, size, alerts, None)
    blocks, count, name = max(
        (_is_open(store, group, entry, fields[b"transaction_id"]), _open_count(store, group, alerts), group["name"])
        for group in groups
    )
    return Backlog(alerts, size, alerts if blocks else min(count, alerts), name.decode(errors="replace"))


def _open_count(store: Store, group: dict[str, Any], alerts: int) -> int:
    if group["name"] == REVIEWERS.encode():
        return store.call("zcard", store.keys.waiting)
    # Redis does not know the lag of a group whose position was set by hand.
    return group["pending"] + (alerts if group["lag"] is None else group["lag"])


def _is_open(store: Store, group: dict[str, Any], entry: bytes, id: bytes) -> bool:
    if store.call("xpending_range", store.keys.alerts, group["name"], entry, entry, 1):
        return True
    if _position(entry) <= _position(group["last-delivered-id"]):
        return False
    return group["name"] != REVIEWERS.encode() or store.call("zscore", store.keys.waiting, id) is not None


def _position(entry: bytes) -> list[int]:
    return [int(part) for part in entry.split(b"-")]
