"""A log in this process's memory, for the demo."""

import uuid
from collections.abc import Mapping, Sequence

from .log import NO_RECORDS, Log, OffsetGap, Offsets, Outgoing, Reader, Records, Start, Topic, Writer

_Partitions = list[list[bytes | None]]


class MemoryLog(Log, Writer):
    """One thread writes and reads. A group has one member, reads never wait, and records have no send time."""

    def __init__(self) -> None:
        self._topics: dict[str, tuple[str, _Partitions]] = {}

    def describe(self, topic: str) -> Topic | None:
        found = self._topics.get(topic)
        return found and Topic(found[0], len(found[1]))

    def _create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        self._topics[topic] = uuid.uuid4().hex, [[] for _ in range(partitions)]

    def _delete(self, topic: str) -> None:
        self._topics.pop(topic, None)

    def writer(self) -> Writer:
        return self

    def _send(self, topic: str, records: Outgoing) -> None:
        partitions = self._topics[topic][1]
        for partition, _, value in records:
            partitions[partition].append(value)

    def _flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _reader(self, topic: str, partitions: int, group: str | None) -> Reader:
        return _MemoryReader(self._topics[topic][1])

    def _offsets(self, topic: str, partitions: int, at: Start) -> Offsets:
        return {place: len(values) if at == "latest" else 0 for place, values in enumerate(self._topics[topic][1])}


class _MemoryReader(Reader):
    def __init__(self, partitions: _Partitions) -> None:
        super().__init__()
        self._partitions = partitions
        self._next: Offsets = {}
        self._reassign(range(len(partitions)))

    def commit(self, offsets: Mapping[int, int]) -> None:
        pass

    def close(self) -> None:
        pass

    def _fetch(self, limit: int, timeout: float) -> Records:
        records = NO_RECORDS
        for partition, start in self._next.items():
            if start > len(self._partitions[partition]):
                raise OffsetGap(f"partition {partition} has no offset {start}")
            values = self._partitions[partition][start : start + limit - len(records)]
            self._next[partition] += len(values)
            records += Records.of(values, [partition] * len(values), range(start, start + len(values)))
        return records

    def _seek(self, offsets: Mapping[int, int]) -> None:
        self._next.update(offsets)

    def _positions(self, partitions: Sequence[int]) -> Offsets:
        return {partition: self._next[partition] for partition in partitions}
