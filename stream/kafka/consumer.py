"""A consumer that replaces its client, since a client can stay broken after an error, or fall silent without one."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from ...domain import ServerUnavailable
from .base import REQUEST_SECONDS, Broker, Consumer, OffsetGap, Offsets, Records
from .errors import KafkaUnavailable
from .timeouts import close_quietly

STALL_SECONDS = 2 * REQUEST_SECONDS
"""Longer than a client takes to give up on a frozen broker by itself."""


class ClientConsumer(Consumer):
    """One client's consumer. It is not used again after an outage."""

    joined = False
    """Whether the group has given it its share, which may be no partition."""

    def _assign(self, partitions: Iterable[int]) -> None:
        self._reassign(partitions)
        self.joined = True

    def _revoke(self) -> None:
        self.joined = False
        self._reassign([])


class ReconnectingConsumer(Consumer):
    """After `ServerUnavailable` it has a new client, whose partitions need a `seek` as after a rebalance."""

    def __init__(
        self,
        connect: Callable[[], ClientConsumer],
        broker: Broker,
        topic: str,
        known_ends: Callable[[], Offsets],
        servers: str,
    ) -> None:
        super().__init__()
        self._connect, self._broker, self._topic, self._servers = connect, broker, topic, servers
        self._known_ends = known_ends
        self._client: ClientConsumer | None = connect()
        self._sought: Offsets = {}
        self._waiting: Offsets = {}
        self._was_outside = False
        self._polled_at, self._unchecked_seconds = time.monotonic(), 0.0

    @property
    def assigned(self) -> frozenset[int]:
        return self._client.assigned if self._client else self._assigned

    @property
    def needs_seek(self) -> frozenset[int]:
        return self._client.needs_seek if self._client else self._assigned

    def poll(self, limit: int, timeout: float) -> Records:
        return self._fetch(limit, timeout)

    def seek(self, offsets: Mapping[int, int]) -> None:
        self._seek(offsets)

    def pause(self, partition: int) -> None:
        self._pause(partition)

    def positions(self) -> Offsets:
        return self._positions(sorted(self.assigned - self.needs_seek))

    def commit(self, offsets: Mapping[int, int]) -> None:
        if self._client:
            self._client.commit(offsets)

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            self._assigned = client.assigned
            close_quietly(client.close)

    def _fetch(self, limit: int, timeout: float) -> Records:
        def fetched(client: ClientConsumer) -> Records:
            try:
                records = client.poll(limit, timeout)
            except OffsetGap as gap:
                self._confirm_gap(gap)
                raise
            # Time in which nobody polled is not the client's silence.
            now = time.monotonic()
            self._unchecked_seconds += min(now - self._polled_at, timeout + 1)
            self._polled_at = now
            # While batches are full, a partition may be waiting for its turn.
            if self._unchecked_seconds > STALL_SECONDS and len(records) < limit:
                self._check_progress(client)
            return records

        return self._use(fetched)

    def _seek(self, offsets: Mapping[int, int]) -> None:
        self._use(lambda client: client.seek(offsets))
        self._sought.update(offsets)

    def _pause(self, partition: int) -> None:
        self._use(lambda client: client.pause(partition))

    def _positions(self, partitions: Sequence[int]) -> Offsets:
        return self._use(lambda client: client.positions()) if partitions else {}

    def _use[T](self, call: Callable[[ClientConsumer], T]) -> T:
        try:
            self._client = self._client or self._connect()
            return call(self._client)
        except ServerUnavailable:
            self.close()
            self._waiting, self._was_outside, self._unchecked_seconds = {}, False, 0.0
            raise

    def _next_offsets(self) -> Offsets:
        positioned = self.assigned - self.needs_seek
        return {part: at for part, at in (self._sought | self.positions()).items() if part in positioned}

    def _check_progress(self, client: ClientConsumer) -> None:
        ends = self._known_ends()
        offsets = {partition: at for partition, at in self._next_offsets().items() if partition not in client.paused}
        if stalled := [partition for partition, at in self._waiting.items() if offsets.get(partition) == at]:
            raise KafkaUnavailable(self._servers, f"partition {min(stalled)} of topic {self._topic} sends no records")
        if self._was_outside and not client.joined:
            raise KafkaUnavailable(self._servers, "the consumer group has not finished its rebalance")
        self._waiting = {partition: at for partition, at in offsets.items() if at < ends.get(partition, 0)}
        self._was_outside, self._unchecked_seconds = not client.joined, 0.0

    def _confirm_gap(self, gap: OffsetGap) -> None:
        """A leader that has been replaced calls the offsets out of range that only its successor has."""
        offsets = self._next_offsets()

        def lost() -> bool:
            found = self._broker.describe(self._topic)
            if found is None:
                return True
            firsts, ends = (self._broker.offsets(self._topic, end, found) for end in ("earliest", "latest"))
            return any(part not in ends or not firsts[part] <= at <= ends[part] for part, at in offsets.items())

        if not self._broker.confirmed(lost, bool):
            raise KafkaUnavailable(
                self._servers, f"a broker calls an offset out of range although the topic has it: {gap}"
            )
