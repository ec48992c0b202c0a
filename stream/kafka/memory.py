"""A broker in this process's memory, for the demo."""

import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .base import BY_KEY, NO_RECORDS, Broker, Consumer, OffsetGap, Offsets, Outgoing, Producer, Records, Start, Topic

_Partitions = list[list[bytes | None]]


@dataclass
class _Group:
    members: int = 0
    committed: dict[str, Offsets] = field(default_factory=dict)


class MemoryBroker(Broker, Producer):
    """One thread writes to a topic. A group has one member, reads never wait, and records have no send time."""

    def __init__(self) -> None:
        self._topics: dict[str, tuple[str, _Partitions]] = {}
        self._configs: dict[str, dict[str, str]] = {}
        self._groups: dict[str, _Group] = {}

    def _look_up(self, topic: str) -> Topic | None:
        found = self._topics.get(topic)
        return found and Topic(found[0], len(found[1]))

    def cluster_id(self) -> str:
        return "memory"

    def committed(self, group: str) -> dict[str, Offsets]:
        return {topic: dict(offsets) for topic, offsets in self._groups.get(group, _Group()).committed.items()}

    def forget_group(self, group: str) -> bool:
        if group in self._groups and not self._groups[group].members:
            del self._groups[group]
        return group not in self._groups

    def _settings(self, topic: str) -> Mapping[str, str | None]:
        return self._configs.get(topic, {})

    def _create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        self._configs[topic] = {"cleanup.policy": "delete", **config}
        self._topics[topic] = uuid.uuid4().hex, [[] for _ in range(partitions)]

    def _delete(self, topic: str) -> None:
        self._topics.pop(topic, None)
        self._configs.pop(topic, None)
        for group in self._groups.values():
            group.committed.pop(topic, None)

    def producer(self) -> Producer:
        return self

    def send(self, topic: str, records: Outgoing) -> None:
        partitions = self._topics[topic][1]
        for partition, key, value in records:
            partitions[zlib.crc32(key or b"") % len(partitions) if partition == BY_KEY else partition].append(value)

    def flush(self, seconds: float | None = None) -> None:
        pass

    def close(self) -> None:
        pass

    def _new_consumer(self, topic: str, partitions: int, group: str | None) -> Consumer:
        joined = self._groups.setdefault(group, _Group()) if group else _Group()
        return _MemoryConsumer(topic, self._topics[topic][1], joined)

    def _offsets(self, topic: str, partitions: int, at: Start) -> Offsets:
        return {
            partition: len(values) if at == "latest" else 0 for partition, values in enumerate(self._topics[topic][1])
        }


class _MemoryConsumer(Consumer):
    def __init__(self, topic: str, partitions: _Partitions, group: _Group) -> None:
        super().__init__()
        self._topic, self._partitions, self._group = topic, partitions, group
        group.members += 1
        self._next: Offsets = {}
        self._reassign(range(len(partitions)))

    def commit(self, offsets: Mapping[int, int]) -> None:
        if offsets:
            self._group.committed.setdefault(self._topic, {}).update(offsets)

    def close(self) -> None:
        self._group.members -= 1
        self._group = _Group(members=1)

    def _fetch(self, limit: int, timeout: float) -> Records:
        records = NO_RECORDS
        for partition, start in self._next.items():
            if partition in self.paused:
                continue
            if start > len(self._partitions[partition]):
                raise OffsetGap(f"partition {partition} has no offset {start}")
            values = self._partitions[partition][start : start + limit - len(records)]
            self._next[partition] += len(values)
            records += Records.of(values, [partition] * len(values), range(start, start + len(values)))
        return records

    def _seek(self, offsets: Mapping[int, int]) -> None:
        self._next.update(offsets)

    def _pause(self, partition: int) -> None:
        pass

    def _positions(self, partitions: Sequence[int]) -> Offsets:
        return {partition: self._next[partition] for partition in partitions}
