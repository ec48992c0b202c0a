"""Labels and progress marks, as JSON records on Kafka and as entries of the verdicts stream."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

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
_VERDICT_WORDS = {b"true": True, b"1": True, b"false": False, b"0": False}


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


def encode_label(label: Label) -> bytes:
    return msgspec.json.encode(label)


def encode_mark(mark: Mark, replay: ReplayProgress | None = None) -> bytes:
    return msgspec.json.encode(msgspec.structs.asdict(mark) | ({"replay": replay} if replay else {}))


@dataclass
class LabelRecords:
    labels: list[Label] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    replay: ReplayProgress | None = None
    causes: list[str] = field(default_factory=list)
    """Why each of the other records could not be read."""


class LabelDecoder:
    def __init__(self, feed: Feed) -> None:
        fields: dict[str, Any] = {
            "transaction_id": ID | None,
            "is_fraud": bool | Literal[0, 1] | None,
            "event_time": float | str | None,
            "source": Source | None,
            "complete_through": float | str | None,
            "replay": ReplayProgress | None,
        }
        self._feed = feed
        self._layout = RecordLayout(feed, {}, fields)
        self._fields = self._layout.getter(*fields)

    def decode(self, values: Iterable[bytes | None]) -> LabelRecords:
        found = LabelRecords()
        for value in values:
            try:
                self._add(found, *self._fields(self._layout.decode(value)))
            except BAD_RECORD as error:
                found.causes.append(cause_of(error))
        return found

    def _add(
        self, found: LabelRecords, id: Any, is_fraud: Any, time: Any, source: Any, through: Any, replay: Any
    ) -> None:
        seconds = self._feed.seconds
        if through is not None:
            found.marks.append(Mark(seconds(through), seconds(through if time is None else time)))
            found.replay = replay or found.replay
        elif id is None or is_fraud is None or time is None:
            raise TauwatchError("a label needs transaction_id, is_fraud and event_time")
        else:
            found.labels.append(Label(str(id), bool(is_fraud), seconds(time), source or "chargeback"))


def read_label_topic(kafka: Log, feed: Feed) -> LabelRecords:
    pages = kafka.read_all(feed.topic) if kafka.describe(feed.topic) else ()
    return LabelDecoder(feed).decode(value for records in pages for value in records.values)


def replay_is_running(kafka: Log, topic: str, now: float) -> bool:
    tail = kafka.tail(topic, _MARK_REACH) if kafka.describe(topic) else []
    replay = LabelDecoder(Feed(topic)).decode(tail).replay
    return replay is not None and replay.is_running(now)


def read_verdicts(store: Store, after: str, now: float) -> Iterator[tuple[str, LabelRecords]]:
    """Pages of verdicts, each with its last entry's id. One with no time became known ``now``."""
    while page := store.call("xrange", store.keys.verdicts, f"({after}", count=_VERDICT_PAGE):
        after = page[-1][0].decode()
        found = LabelRecords()
        for _, fields in page:
            try:
                found.labels.append(_verdict(fields, now))
            except (KeyError, *BAD_RECORD):
                found.causes.append("a verdict needs transaction_id, and is_fraud as true or false")
        yield after, found


def _verdict(fields: Mapping[bytes, bytes], now: float) -> Label:
    time = parse_time(fields[b"event_time"].decode()) if b"event_time" in fields else now
    source = "chargeback" if fields.get(b"source") == b"chargeback" else "review"
    return Label(fields[b"transaction_id"].decode(), _VERDICT_WORDS[fields[b"is_fraud"].lower()], time, source)
