"""Which topic holds a kind of record, and where its fields are."""

import re
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ..domain import TauwatchError
from ..domain.times import DAY, LATEST_TIME, parse_time
from .names import Topics
from .store import Store

TIME_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
MAX_RECORD_BYTES = 256 * 1024
FeedKind = Literal["transactions", "labels"]

BAD_RECORD = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError, TauwatchError)
# Seconds that are read as milliseconds all fall in January 1970.
_EARLIEST_SCALED_TIME = 365 * DAY
# msgspec's messages that are known to quote nothing of a record. Others, such as for an enum, quote the value.
_QUOTES_NOTHING = re.compile(
    r"Expected `|Object missing required field|JSON is malformed|Input data was truncated|Invalid UTF-8"
    r"|(Number|Integer value) out of range"
)

# msgspec takes no field name that JSON must escape, such as a spreadsheet's header with a line break.
_LOOKALIKES = {ord('"'): "＂", ord("\\"): "＼", **{code: chr(0x2400 + code) for code in range(32)}}


class Feed(Struct, frozen=True):
    topic: str
    paths: dict[str, str] = {}
    """Our name for a field, to its name or dotted path in the records."""
    time_unit: str = "s"
    alert_fields: tuple[str, ...] = ()
    """Columns that alerts carry, beyond their own fields."""

    def earliest(self, has_calendar: bool) -> float:
        """An earlier time is taken to be in another unit than the mapping says."""
        return _EARLIEST_SCALED_TIME if has_calendar and self.time_unit != "s" else 0.0

    def seconds(self, time: float | str, has_calendar: bool = False) -> float:
        try:
            seconds = float(time) / TIME_UNITS[self.time_unit]
        except ValueError:
            seconds = parse_time(time)
        if seconds > LATEST_TIME and self.time_unit != "s":
            raise TauwatchError(f"read in {self.time_unit}, the time falls after 2106; is it in a smaller unit?")
        seconds = parse_time(seconds)
        if seconds < self.earliest(has_calendar):
            raise TauwatchError(f"read in {self.time_unit}, the time falls in 1970; is it in seconds?")
        return seconds

    def mapping(self) -> "Feed":
        """Without what has no bearing on how a record is read."""
        return Feed(self.topic, dict(sorted(self.paths.items())), self.time_unit)


def stored_feed(store: Store, kind: FeedKind) -> Feed:
    stored = store.call("hget", store.keys.feeds, kind)
    return msgspec.json.decode(stored, type=Feed) if stored else Feed(getattr(Topics(store.name), kind))


def save_feed(store: Store, kind: FeedKind, feed: Feed) -> None:
    store.run("put", "feeds", kind, msgspec.json.encode(feed))


def restore_feed(store: Store, kind: FeedKind, feed: Feed) -> None:
    """A Redis that has lost it would lead a running service to the default topic."""
    if not store.call("hexists", store.keys.feeds, kind):
        save_feed(store, kind, feed)


class RecordLayout:
    """Decodes JSON records in one pass into just the fields that are wanted, however they are nested."""

    def __init__(self, feed: Feed, required: Mapping[str, Any], optional: Mapping[str, Any]) -> None:
        self._attributes: dict[str, str] = {}
        wanted = {**optional, **required}
        # Only a mapped name is a path: a table's own column may have a dot in its name.
        paths = {name: tuple(feed.paths[name].split(".")) if name in feed.paths else (name,) for name in wanted}
        plain = {name: tuple(key.translate(_LOOKALIKES) for key in path) for name, path in paths.items()}
        record = self._struct(plain, wanted, required, "")
        self.decode_unchecked: Callable[[Any], Any] = (
            msgspec.json.Decoder(record).decode
            if plain == paths
            else lambda value: msgspec.convert(_with_plain_keys(msgspec.json.decode(value)), record)
        )

    def decode(self, value: bytes | None) -> Any:
        """Raises one of `BAD_RECORD`, which `cause_of` puts into words."""
        if not value:
            raise TauwatchError("the record is a tombstone" if value is None else "the record is empty")
        if len(value) > MAX_RECORD_BYTES:
            raise TauwatchError(f"the record has {len(value):,} bytes, and the limit is {MAX_RECORD_BYTES:,}")
        return self.decode_unchecked(value)

    def getter(self, *names: str) -> Callable[[Any], Any]:
        return attrgetter(*(self._attributes[name] for name in names))

    def _struct(
        self, paths: Mapping[str, tuple[str, ...]], types: Mapping[str, Any], required: Mapping[str, Any], prefix: str
    ) -> Any:
        by_key: dict[str, list[str]] = {}
        for name, path in paths.items():
            by_key.setdefault(path[0], []).append(name)
        fields: list[Any] = []
        empty_objects: dict[str, Any] = {}
        for place, (key, names) in enumerate(by_key.items()):
            attribute, needed = f"field{place}", any(name in required for name in names)
            below = {name: paths[name][1:] for name in names}
            if all(below.values()):
                kind = self._struct(below, types, required, f"{prefix}{attribute}.")
                if not needed:
                    empty_objects[attribute], kind = kind(), kind | None
            elif any(below.values()):
                raise TauwatchError(f"{key!r} is mapped both as a value and as an object")
            else:
                kind = types[min(names, key=lambda name: name not in required)]
                self._attributes |= dict.fromkeys(names, prefix + attribute)
            fields.append((attribute, kind, msgspec.field(name=key, default=msgspec.NODEFAULT if needed else None)))

        def fill_absent_objects(record: Any) -> None:
            for attribute, empty in empty_objects.items():
                setattr(record, attribute, getattr(record, attribute) or empty)

        namespace = {"__post_init__": fill_absent_objects} if empty_objects else {}
        return msgspec.defstruct("Record", fields, namespace=namespace, kw_only=True, gc=False)


def _with_plain_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key.translate(_LOOKALIKES): _with_plain_keys(inner) for key, inner in value.items()}


def cause_of(error: BaseException) -> str:
    """Causes go to Redis and to logs, so none holds a value of the record."""
    if isinstance(error, RecursionError):
        return "the record is nested too deeply"
    if isinstance(error, UnicodeDecodeError):
        return "the record is not UTF-8"
    if isinstance(error, TauwatchError) or _QUOTES_NOTHING.match(str(error)):
        return str(error)
    return "a field has a value that it cannot take"
