"""Reading a topic that is not keyed by card. Only one scorer can then see a card's transactions in order."""

from collections.abc import Callable, Mapping, Sequence

from ....stream.kafka.base import NO_RECORDS, Consumer, Offsets, Records


class SoleReader(Consumer):
    """The member of the group that has partition 0 reads every partition. The others stand by to replace it."""

    def __init__(self, member: Consumer, read_all: Callable[[], Consumer]) -> None:
        super().__init__()
        self._member, self._read_all = member, read_all
        self._reader: Consumer | None = None

    @property
    def assigned(self) -> frozenset[int]:
        return self._reader.assigned if self._reader else frozenset()

    @property
    def needs_seek(self) -> frozenset[int]:
        return self._reader.needs_seek if self._reader else frozenset()

    def poll(self, limit: int, timeout: float) -> Records:
        return self._fetch(limit, timeout)

    def seek(self, offsets: Mapping[int, int]) -> None:
        self._seek(offsets)

    def pause(self, partition: int) -> None:
        self._pause(partition)

    def positions(self) -> Offsets:
        return self._positions(sorted(self.assigned))

    def commit(self, offsets: Mapping[int, int]) -> None:
        self._member.commit(offsets)

    def close(self) -> None:
        self._stop_reading()
        self._member.close()

    def _fetch(self, limit: int, timeout: float) -> Records:
        self._member.poll(1, 0 if self._reader else timeout)  # it has had no seek, so it only hears of rebalances
        if 0 not in self._member.assigned:
            self._stop_reading()
            return NO_RECORDS
        self._reader = self._reader or self._read_all()
        return self._reader.poll(limit, timeout)

    def _seek(self, offsets: Mapping[int, int]) -> None:
        if self._reader:
            self._reader.seek(offsets)

    def _pause(self, partition: int) -> None:
        if self._reader:
            self._reader.pause(partition)

    def _positions(self, partitions: Sequence[int]) -> Offsets:
        return self._reader.positions() if self._reader else {}

    def _stop_reading(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            reader.close()
