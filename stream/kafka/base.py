"""What the pipeline needs of Kafka: a broker, a consumer and a producer. Two clients and a stand-in provide them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...domain import ServerUnavailable, TauwatchError
from ...util.retry import poll_until

Offsets = dict[int, int]
Outgoing = Iterable[tuple[int, bytes | None, bytes | None]]
Start = Literal["earliest", "latest"] | float
"""Where to start in a topic: at one of its ends, or at a record timestamp in seconds."""

REQUEST_SECONDS = 10.0
BATCH_RECORDS = 4096
BY_KEY = -1
"""In place of a partition: the one that Kafka's Java client would choose for the record's key."""
NO_TOPIC_ID = "A" * 22
"""Kafka's zero id, which stands for every topic of a broker that gives no ids."""
_RETENTION_SETTINGS = ("retention.ms", "retention.bytes", "cleanup.policy")
_POLL_SECONDS = 0.1


class OffsetGap(TauwatchError):
    """Records that had not been read are no longer in the topic."""


class Topic(NamedTuple):
    id: str
    """Changes when a topic is deleted and recreated, unless it is `NO_TOPIC_ID`. Never empty."""
    partitions: int

    def has_id(self, stored: str) -> bool:
        """Whether this can be the topic that had the id ``stored``. An upgrade gives ids to topics that had none."""
        return stored == self.id or NO_TOPIC_ID in (stored, self.id)


class Retention(NamedTuple):
    """How long a topic keeps a record, and how much each partition keeps. Infinite where there is no limit."""

    seconds: float
    bytes: float
    compacted: bool


@dataclass(frozen=True, slots=True)
class Records:
    """Committed records, in offset order within each partition. Offsets have holes, and a tombstone is None."""

    values: list[bytes | None]
    partitions: NDArray[np.int64]
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, values: Iterable[bytes | None], partitions: Iterable[int], offsets: Iterable[int]) -> Records:
        return cls(list(values), np.fromiter(partitions, np.int64), np.fromiter(offsets, np.int64))

    @classmethod
    def joined(cls, parts: Sequence[Records]) -> Records:
        values = list(chain.from_iterable(part.values for part in parts))
        return cls(values, np.hstack([part.partitions for part in parts]), np.hstack([part.offsets for part in parts]))

    def __len__(self) -> int:
        return len(self.values)

    def __add__(self, later: Records) -> Records:
        return Records.joined([self, later])

    def __getitem__(self, rows: slice) -> Records:
        return Records(self.values[rows], self.partitions[rows], self.offsets[rows])

    def parts(self, size: int) -> Iterator[Records]:
        return (self[first : first + size] for first in range(0, len(self), size))

    def where(self, keep: NDArray[np.bool_]) -> Records:
        return Records(list(compress(self.values, keep)), self.partitions[keep], self.offsets[keep])

    def take(self, rows: NDArray[np.intp]) -> Records:
        return Records(list(map(self.values.__getitem__, rows.tolist())), self.partitions[rows], self.offsets[rows])

    def next_offsets(self) -> Offsets:
        return dict(zip(self.partitions.tolist(), (self.offsets + 1).tolist(), strict=True))


NO_RECORDS = Records.of([], [], [])


class Closing(ABC):
    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Consumer(Closing):
    """Reads one topic. It never chooses an offset: a partition yields nothing until `seek` has given it one."""

    def __init__(self) -> None:
        self._assigned: frozenset[int] = frozenset()
        self._positioned: set[int] = set()
        self.paused: set[int] = set()

    @property
    def assigned(self) -> frozenset[int]:
        return self._assigned

    @property
    def needs_seek(self) -> frozenset[int]:
        """Assigned partitions that wait for a `seek`."""
        return self._assigned - self._positioned

    def poll(self, limit: int, timeout: float) -> Records:
        """What has arrived, without waiting for more once there is something. Raises `OffsetGap`."""
        records = self._fetch(limit, timeout)
        # A rebalance during the fetch voids what was read before it.
        if self._positioned != self._assigned or not self._positioned.issuperset(records.partitions.tolist()):
            return records.where(np.isin(records.partitions, list(self._positioned)))
        return records

    def seek(self, offsets: Mapping[int, int]) -> None:
        ours = {partition: offset for partition, offset in offsets.items() if partition in self._assigned}
        self._seek(ours)
        self._positioned.update(ours)
        self.paused -= ours.keys()

    def pause(self, partition: int) -> None:
        """Fetch nothing more of a partition until its next `seek`."""
        if partition in self._positioned:
            self._pause(partition)
            self.paused.add(partition)

    def positions(self) -> Offsets:
        """The next offset of each partition that has had a `seek`. It can lie past a transaction's marker.

        A partition is left out while the client does not know.
        """
        return self._positions(sorted(self._positioned))

    def _reassign(self, partitions: Iterable[int]) -> None:
        self._positioned, self.paused = set(), set()
        self._assigned = frozenset(partitions)

    @abstractmethod
    def commit(self, offsets: Mapping[int, int]) -> None:
        """Tell the group how far we are. It never waits or fails, but `close` waits a moment for the last one."""

    @abstractmethod
    def _fetch(self, limit: int, timeout: float) -> Records: ...

    @abstractmethod
    def _seek(self, offsets: Mapping[int, int]) -> None: ...

    @abstractmethod
    def _pause(self, partition: int) -> None: ...

    @abstractmethod
    def _positions(self, partitions: Sequence[int]) -> Offsets: ...


class Producer(Closing):
    @abstractmethod
    def send(self, topic: str, records: Outgoing) -> None:
        """Queue (partition, key, value) records, also during an outage. Their order holds within a partition."""

    @abstractmethod
    def flush(self, seconds: float | None = None) -> None:
        """Wait until the brokers have everything. After `ServerUnavailable` all is still queued: flush again."""


class Broker(Closing):
    @abstractmethod
    def _look_up(self, topic: str) -> Topic | None:
        """What one broker says."""

    @abstractmethod
    def cluster_id(self) -> str: ...

    @abstractmethod
    def committed(self, group: str) -> dict[str, Offsets]:
        """The offsets that a group has committed, by topic. An unknown group has none."""

    @abstractmethod
    def forget_group(self, group: str) -> bool:
        """Delete a group, and say whether it is gone. It stays if it has members, or an ACL forbids this."""

    @abstractmethod
    def _settings(self, topic: str) -> Mapping[str, str | None]:
        """The topic's configuration, or nothing if the broker will not tell it."""

    @abstractmethod
    def _create(self, topic: str, partitions: int, config: dict[str, str]) -> None: ...

    @abstractmethod
    def _delete(self, topic: str) -> None: ...

    @abstractmethod
    def producer(self) -> Producer: ...

    @abstractmethod
    def _new_consumer(self, topic: str, partitions: int, group: str | None) -> Consumer: ...

    @abstractmethod
    def _offsets(self, topic: str, partitions: int, at: Start) -> Offsets: ...

    def describe(self, topic: str) -> Topic | None:
        return self._look_up(topic)

    def confirmed[T](self, ask: Callable[[], T], doubtful: Callable[[T], object]) -> T:
        """The answer to ``ask``. A ``doubtful`` one may come from stale metadata, so other brokers are asked too."""
        return ask()

    def create(self, topic: str, partitions: int, retention_seconds: float) -> Topic:
        """Create a topic unless it exists."""
        if self._look_up(topic) is None:
            self._create(topic, partitions, {"retention.ms": str(int(retention_seconds * 1000))})
            self._await(topic, exists=True)
        return self.require(topic)

    def delete(self, topic: str) -> None:
        self._delete(topic)
        self._await(topic, exists=False)

    def _await(self, topic: str, exists: bool) -> None:
        """Brokers learn of a change a moment after the controller has confirmed it."""
        poll_until(lambda: (self._look_up(topic) is not None) == exists, REQUEST_SECONDS, pause=0.02)

    def require(self, topic: str) -> Topic:
        found = self.confirmed(lambda: self._look_up(topic), lambda found: found is None)
        if found is None:
            raise TauwatchError(f"Kafka has no topic {topic!r}")
        return found

    def retention(self, topic: str) -> Retention | None:
        """None where the broker does not say, or an ACL forbids asking."""
        milliseconds, size, policy = map(self._settings(topic).get, _RETENTION_SETTINGS)
        if milliseconds is None or policy is None:
            return None
        limits = [int(limit or -1) if "delete" in policy else -1 for limit in (milliseconds, size)]
        milliseconds, size = (math.inf if limit < 0 else float(limit) for limit in limits)
        return Retention(milliseconds / 1000, size, "compact" in policy)

    def consumer(self, topic: str, group: str | None = None) -> Consumer:
        """A member of ``group``, or without one a consumer of every partition."""
        return self._new_consumer(topic, self.require(topic).partitions, group)

    def offsets(self, topic: str, at: Start, described: Topic | None = None) -> Offsets:
        """A true offset for every partition, or an error. The latest stops short of transactions that are open."""
        return self._offsets(topic, (described or self.require(topic)).partitions, at)

    def read(self, topic: str, starts: Offsets, ends: Offsets) -> Iterator[Records]:
        """The records from ``starts`` up to ``ends``, in the partitions that ``starts`` names."""
        found, reached, failed_at = self.require(topic), dict(starts), None
        with self._new_consumer(topic, found.partitions, None) as consumer:
            while True:
                try:
                    consumer.seek(reached)
                    for records in read_until(consumer, reached, ends):
                        reached |= records.next_offsets()
                        yield records
                    return
                except ServerUnavailable:
                    # Resume after an outage, for as long as each try gets further.
                    if reached == failed_at or not self.require(topic).has_id(found.id):
                        raise
                    failed_at = dict(reached)

    def read_all(self, topic: str) -> Iterator[Records]:
        return self.read(topic, self.offsets(topic, "earliest"), self.offsets(topic, "latest"))

    def tail(self, topic: str, count: int) -> list[bytes | None]:
        """The last ``count`` offsets of each partition."""
        ends = self.offsets(topic, "latest")
        starts = {part: max(first, ends[part] - count) for part, first in self.offsets(topic, "earliest").items()}
        return [value for records in self.read(topic, starts, ends) for value in records.values]


def read_until(consumer: Consumer, starts: Offsets, ends: Offsets) -> Iterator[Records]:
    """Records before ``ends``, from a consumer that stands at ``starts``. Any that it meets beyond are dropped."""
    limits = np.zeros(max(consumer.assigned | starts.keys()) + 1, np.int64)
    limits[list(starts)] = [ends[partition] for partition in starts]
    reached, quiet_polls = dict(starts), 0
    while any(reached[partition] < ends[partition] for partition in starts):
        records = consumer.poll(BATCH_RECORDS, _POLL_SECONDS)
        reached |= consumer.positions()
        quiet_polls = 0 if records else quiet_polls + 1
        if quiet_polls * _POLL_SECONDS > 3 * REQUEST_SECONDS:
            raise ServerUnavailable("Kafka has stopped sending records")
        if wanted := records.where(records.offsets < limits[records.partitions]):
            yield wanted
