"""Reading a labels topic as it grows."""

from collections.abc import Iterator

from ..stream.feed import Feed
from ..stream.gaps import places_to_change
from ..stream.label_wire import LabelDecoder, LabelRecords
from ..stream.log import Log, OffsetGap, Offsets, Reader, read_until


class LabelFollower:
    def __init__(self, kafka: Log, feed: Feed, topic_id: str, offsets: Offsets, skip_gap: bool) -> None:
        self._kafka, self._topic, self._skip_gap = kafka, feed.topic, skip_gap
        self._decoder = LabelDecoder(feed)
        self._reader: Reader | None = None
        self.topic_id, self.offsets = topic_id, dict(offsets)

    def read_to_end(self) -> Iterator[LabelRecords]:
        """Everything that was in the topic when this was called."""
        topic = self._kafka.describe(self._topic)
        if topic is None and not self.topic_id:
            return
        if self._reader is None or topic != (self.topic_id, len(self.offsets)):
            self._reader = self._open()
        ends = self._kafka.offsets(self._topic, "latest", topic)
        if ends == self.offsets:
            return
        try:
            # The last read may have gone past its end.
            self._reader.seek(
                {part: at for part, at in self.offsets.items() if self._reader.positions().get(part) != at}
            )
            for records in read_until(self._reader, self.offsets, ends):
                yield self._decoder.decode(records.values)
        except OffsetGap:
            self._open()  # names the gap
            raise
        self.offsets = ends

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def _open(self) -> Reader:
        self.close()
        topic_id, places = places_to_change(self._kafka, self._topic, self.topic_id, self.offsets, self._skip_gap)
        self.offsets = (self.offsets if topic_id == self.topic_id else {}) | places
        self.topic_id, self._skip_gap = topic_id, False
        reader = self._kafka.reader(self._topic)
        reader.seek(self.offsets)
        return reader
