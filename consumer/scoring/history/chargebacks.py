"""The labels that a scorer's history counts: the monitor's archive, and then the rest of the labels topic."""

import logging
import weakref
from collections.abc import Callable

from ....domain import ServerUnavailable, TauwatchError
from ....domain.labels import label_rows
from ....history.state import History
from ....stream.kafka.base import Broker, Closing, OffsetGap
from ....stream.names import Topics
from ....stream.redis.client import Store
from ....stream.redis.deployments import Deployments
from ....stream.redis.label_archive import read_archived_labels
from ....stream.redis.mappings import stored_mapping
from ....stream.redis.monitor_state import read_checkpoint
from ....stream.serde.labels import LabelDecoder, ReplayProgress
from ....stream.serde.mapping import TopicMapping
from ...label_follower import LabelFollower

log = logging.getLogger(__name__)


class ChargebackReader(Closing):
    def __init__(self, kafka: Broker, store: Store) -> None:
        self._kafka, self._store = kafka, store
        self._filled: Callable[[], History | None] = lambda: None
        self._entry = b"0-0"
        self._mapping: TopicMapping | None = None
        self._follower: LabelFollower | None = None
        self._was_refused = False
        self.replay: ReplayProgress | None = None

    def read_into(self, history: History) -> None:
        """All that have been sent by now."""
        mapping = stored_mapping(self._store, "labels").canonical()
        if self._filled() is not history:  # one that was loaded anew may need labels that the last had forgotten
            self.close()
            self._filled, self._entry = weakref.ref(history), b"0-0"
        try:
            follower = self._follower if mapping == self._mapping else None
            for records in (follower or self._follow(mapping)).read_to_end():
                found = self._decoder.decode(records.values)
                history.add_labels(label_rows(found.labels))
                self.replay = found.replay or self.replay
        except ServerUnavailable:
            self.close()
            raise
        except TauwatchError as error:  # a scorer need not be allowed to read labels
            self.close()
            if not (self._was_refused or isinstance(error, OffsetGap)):
                log.info("Chargebacks count once the monitor has read them, since this scorer cannot: %s", error)
                self._was_refused = True
        for entry, labels in read_archived_labels(self._store, self._entry):
            history.add_labels(labels)
            self._entry = entry

    def close(self) -> None:
        follower, self._follower = self._follower, None
        if follower:
            follower.close()

    def _follow(self, mapping: TopicMapping) -> LabelFollower:
        """From where the monitor has last saved, since its archive has all before that."""
        self.close()
        deployments, checkpoint = Deployments(self._store), read_checkpoint(self._store)
        schema = deployments.metadata(deployments.current().active.model).schema
        # `labels import` and `replay` write to the pipeline's own topic, whatever its mapping.
        ours = [TopicMapping(mapping.topic)] if mapping.topic == Topics(self._store.name).labels else []
        self._decoder = LabelDecoder(mapping, *ours, has_calendar=schema.has_calendar, timezone=schema.timezone)
        topic_id, offsets = (checkpoint.labels_topic_id, checkpoint.labels) if checkpoint else ("", {})
        self._mapping, self.replay = mapping, checkpoint.replay if checkpoint else None
        self._follower = LabelFollower(self._kafka, mapping.topic, topic_id, offsets, skip_gap=True)
        return self._follower
