"""Labels and progress marks, as JSON records on Kafka and as entries of the verdicts stream."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

import msgspec
from msgspec import Struct

from ..domain import Label, Mark, TauwatchError
from ..domain.label import Source
from ..domain.times import parse_time
from .feed import BAD_RECORD, Feed, RecordLayout, cause_of
from .log import Log
from .store import Store
from .transaction_wire import ID

REPLAY_SILENCE_SECONDS = 10.0
"""A replay that has sent no mark for this long is taken to have stopped."""
_MARK_REACH = 2000
_VERDICT_PAGE = 5000
VERDICT_WORDS = {b"true": True, b"1": True, b"false": False, b"0": False}


class ReplayProgress(Struct, frozen=True):
    """What a replay adds to its marks. All that it had to send before ``clock`` is in Kafka."""

    run: str
    """A digest of the file and the options."""
    clock: float
    rows: int
    done: bool
    sent_at: float

    def is_running(self, now: float) -> bool:
        return not self.done and now - self.sent_at < REPLAY_SILENCE_SECONDS


_FIELDS: dict[str, Any] = {
    "transaction_id": ID | None,
    "is_fraud": bool | int | None,
    "event_time": float | str | None,
    "source": str | None,
    "complete_through": float | str | None,
    "replay": ReplayProgress | None,
}


def encode_label(label: Label) -> bytes:
    return msgspec.json.encode(label)


def encode_mark(mark: Mark, replay: ReplayProgress | None = None) -> bytes:
    return msgspec.json.encode(msgspec.structs.asdict(mark) | ({"replay": replay} if replay else {}))


@dataclass
class LabelRecords:
    labels: list[Label] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    replay: ReplayProgress | None = None
    causes: dict[int, str] = field(default_factory=dict)
    """Why each of the other records could not be read, by its place among them."""


class LabelDecoder:
    def __init__(self, *feeds: Feed, has_calendar: bool = False) -> None:
        """A record that the first mapping cannot read is tried with the next, since a topic outlives its mappings."""
        self._has_calendar = has_calendar
        layouts = [RecordLayout(feed, {}, _FIELDS) for feed in feeds]
        self._readers = [(feed, layout, layout.getter(*_FIELDS)) for feed, layout in zip(feeds, layouts, strict=True)]

    def decode(self, values: Iterable[bytes | None]) -> LabelRecords:
        """A tombstone says nothing of any transaction, and is passed over."""
        found = LabelRecords()
        for row, value in enumerate(values):
            if value is not None and (cause := self._read(found, value)):
                found.causes[row] = cause
        return found

    def _read(self, found: LabelRecords, value: bytes) -> str:
        first_cause = ""
        for feed, layout, fields in self._readers:
            try:
                self._add(found, feed, *fields(layout.decode(value)))
                return ""
            except BAD_RECORD as error:
                first_cause = first_cause or cause_of(error)
        return first_cause

    def _add(
        self, found: LabelRecords, feed: Feed, id: Any, fraud: Any, time: Any, source: Any, through: Any, replay: Any
    ) -> None:
        seconds = partial(feed.seconds, has_calendar=self._has_calendar)
        if through is not None:
            found.marks.append(Mark(seconds(through), seconds(through if time is None else time)))
            found.replay = replay or found.replay
        elif id is None or fraud is None or time is None:
            name = "transaction_id" if id is None else "is_fraud" if fraud is None else "event_time"
            raise TauwatchError(f"the label has no `{feed.paths.get(name, name)}`")
        elif fraud not in (0, 1):
            raise TauwatchError("`is_fraud` is neither true nor false")
        elif source not in (None, *get_args(Source)):
            raise TauwatchError('`source` is neither "chargeback" nor "review"')
        else:
            found.labels.append(Label(str(id), bool(fraud), seconds(time), source or "chargeback"))


def read_label_topic(kafka: Log, feed: Feed) -> LabelRecords:
    pages = kafka.read_all(feed.topic) if kafka.describe(feed.topic) else ()
    return LabelDecoder(feed).decode(value for records in pages for value in records.values)


def last_replay(kafka: Log, topic: str) -> ReplayProgress | None:
    tail = kafka.tail(topic, _MARK_REACH) if kafka.describe(topic) else []
    return LabelDecoder(Feed(topic)).decode(tail).replay


def replay_is_running(kafka: Log, topic: str, now: float) -> bool:
    replay = last_replay(kafka, topic)
    return replay is not None and replay.is_running(now)


def read_verdicts(store: Store, after: str, now: float) -> Iterator[tuple[str, LabelRecords]]:
    """Pages of verdicts, each with its last entry's id. One with no time became known ``now``."""
    while page := store.call("xrange", store.keys.verdicts, f"({after}", count=_VERDICT_PAGE):
        after = page[-1][0].decode()
        found = LabelRecords()
        for row, (_, fields) in enumerate(page):
            try:
                found.labels.append(_verdict(fields, now))
            except (KeyError, *BAD_RECORD):
                found.causes[row] = "a verdict needs transaction_id, and is_fraud as true or false"
        yield after, found


def _verdict(fields: Mapping[bytes, bytes], now: float) -> Label:
    time = parse_time(fields[b"event_time"].decode()) if b"event_time" in fields else now
    source = "chargeback" if fields.get(b"source") == b"chargeback" else "review"
    return Label(fields[b"transaction_id"].decode(), VERDICT_WORDS[fields[b"is_fraud"].lower()], time, source)
