"""Flags as a person lists them: each once, with what has become of it."""

from collections.abc import Iterable

from msgspec.structs import asdict

from .flag import Flag


class RaisedFlag(Flag, frozen=True, kw_only=True, omit_defaults=True):
    cleared_at: float | None
    acknowledged: bool


def raised_flags(events: Iterable[Flag], acknowledged: Iterable[str] = ()) -> list[RaisedFlag]:
    events, seen = list(events), set(acknowledged)
    cleared = {flag.id: flag.event_time for flag in events if flag.state == "cleared"}
    return [
        RaisedFlag(**asdict(flag), cleared_at=cleared.get(flag.id), acknowledged=flag.id in seen)
        for flag in events
        if flag.state == "raised"
    ]
