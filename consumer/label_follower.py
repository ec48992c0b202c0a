"""Reading a labels topic as it grows."""

from collections.abc import Iterator

from ..stream.kafka.base import Broker, Consumer, OffsetGap, Offsets, Records, read_until
from ..stream.kafka.gaps import offsets_after_gaps


class LabelFollower:
    def __init__(self, kafka: Broker, topic: str, topic_id: str, offsets: Offsets, skip_gap: bool) -> None:
        self._kafka, self._topic, self._skip_gap = kafka, topic, skip_gap
        self._consumer: Consumer | None = None
        self.topic_id, self.offsets = topic_id, dict(offsets)
        self.missed_records = False
        """Set when reading begins past records that were deleted, or in a topic that was made again."""

    def read_to_end(self) -> Iterator[Records]:
        """Everything that was in the topic when this was called."""
        topic = self._kafka.describe(self._topic)
        if topic is None and not self.topic_id:
            return
        if self._consumer is None or not (
            topic and topic.has_id(self.topic_id) and topic.partitions == len(self.offsets)
        ):
            self._consumer = self._open()
        ends = self._kafka.offsets(self._topic, "latest", topic)
        if ends == self.offsets:
            return
        try:
            # The last read may have gone past its end.
            self._consumer.seek(
                {part: at for part, at in self.offsets.items() if self._consumer.positions().get(part) != at}
            )
            yield from read_until(self._consumer, self.offsets, ends)
        except OffsetGap:
            self._open()  # names the gap
            raise
        self.offsets = ends

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
        self._consumer = None

    def _open(self) -> Consumer:
        self.close()
        topic_id, moved = offsets_after_gaps(self._kafka, self._topic, self.topic_id, self.offsets, self._skip_gap)
        self.missed_records |= any(moved.values()) or self.topic_id not in ("", topic_id)
        self.offsets = (self.offsets if topic_id == self.topic_id else {}) | moved
        self.topic_id, self._skip_gap = topic_id, False
        consumer = self._kafka.consumer(self._topic)
        consumer.seek(self.offsets)
        return consumer
