"""The flags that the monitor has raised."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from ..domain import Flag, TauwatchError
from .entries import before_last, from_entry, read_entries
from .store import Store


class RaisedFlag(Flag, frozen=True, kw_only=True, omit_defaults=True):
    """A flag as it was raised, with what has become of it."""

    cleared_at: float | None
    acknowledged: bool


def read_flags(store: Store, last: int | None = None, follow: bool = False) -> Iterator[Flag]:
    """Each raising and clearing in turn."""
    after = b"0-0" if last is None else before_last(store, store.keys.flags, last)
    return (from_entry(fields, Flag) for _, fields in read_entries(store, store.keys.flags, after, follow))


def raised_flags(events: Iterable[Flag], acknowledged: Iterable[str] = ()) -> list[RaisedFlag]:
    events, seen = list(events), set(acknowledged)
    cleared = {flag.id: flag.event_time for flag in events if flag.state == "cleared"}
    fields: Any = msgspec.structs.asdict
    return [
        RaisedFlag(**fields(flag), cleared_at=cleared.get(flag.id), acknowledged=flag.id in seen)
        for flag in events
        if flag.state == "raised"
    ]


def stored_flags(store: Store) -> list[RaisedFlag]:
    return raised_flags(read_flags(store), map(bytes.decode, store.call("smembers", store.keys.acknowledged)))


def acknowledge(store: Store, flag_id: str) -> None:
    if all(flag.id != flag_id for flag in read_flags(store)):
        raise TauwatchError(f"there is no flag {flag_id!r}: `tauwatch flags list` shows their ids")
    store.call("sadd", store.keys.acknowledged, flag_id)
