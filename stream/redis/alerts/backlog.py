"""How many alerts Redis holds, and which group keeps them there."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..client import Store
from ..entries import Entry
from ..monitor_state import event_time_now
from ..offsets import read_counts
from .upkeep import REVIEWERS, read_groups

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


def is_declined(fields: Mapping[bytes, bytes]) -> bool:
    return fields.get(b"action") == b"decline"


def count_waiting(store: Store) -> int:
    """How many alerts the reviewers have yet to settle."""
    return store.call("zcard", store.keys.waiting)


def oldest_alert_age(store: Store) -> float:
    """In event time, or 0 if there is no alert."""
    oldest = store.call("xrange", store.keys.alerts, count=1)
    return max([0.0, *(event_time_now(store) - float(fields[b"event_time"]) for _, fields in oldest)])


def read_backlog(store: Store) -> Backlog:
    oldest = store.call("xrange", store.keys.alerts, count=1)
    alerts = store.call("xlen", store.keys.alerts)
    groups = read_groups(store)
    if not oldest:
        return Backlog(0, 0, 0, min(groups, default=None))
    entry, fields = oldest[0]
    size = alerts * (_OVERHEAD_BYTES + sum(map(len, fields.values())))
    waiting = _is_waiting(store, entry, fields[b"transaction_id"]), count_waiting(store)
    counts = read_counts(store)
    for_review = min(alerts, counts["alerts"] - counts["declined"]) if counts["declined"] else alerts
    behind = {name: _behind(store, group, oldest[0], for_review, waiting) for name, group in groups.items()}
    furthest = max(behind, key=behind.__getitem__, default=None)
    oldest_is_open, count = waiting if furthest is None else behind[furthest]
    return Backlog(alerts, size, alerts if oldest_is_open else min(count, alerts), furthest)


def _behind(
    store: Store, group: dict[str, Any], oldest: Entry, most: int, waiting: tuple[bool, int]
) -> tuple[bool, int]:
    """Whether a group has yet to finish the oldest alert, and how many it has yet to finish."""
    entry, fields = oldest
    is_held = bool(store.call("xpending_range", store.keys.alerts, group["name"], entry, entry, 1))
    is_unread = _position(entry) > _position(group["last-delivered-id"]) and not is_declined(fields)
    if group["name"] == REVIEWERS.encode():
        return is_held or (is_unread and waiting[0]), waiting[1]
    # Redis does not know the lag of a group whose position was set by hand, and counts declines in it.
    return is_held or is_unread, group["pending"] + min(most, most if group["lag"] is None else group["lag"])


def _is_waiting(store: Store, entry: bytes, id: bytes) -> bool:
    """``lua/alert_index.lua`` says how alerts are named."""
    is_last = (store.call("hget", store.keys.entries, id) or b"").partition(b" ")[0] == entry
    name = id if is_last else b"\xff" + entry
    is_indexed = store.call("hexists", store.keys.entries, name)
    return not is_indexed or store.call("zscore", store.keys.waiting, name) is not None


def _position(entry: bytes) -> list[int]:
    return [int(part) for part in entry.split(b"-")]
