"""Clearing a pipeline."""

import logging

from ..stream.kafka.base import Broker
from ..stream.names import Topics
from ..stream.redis.client import Store
from ..stream.redis.outbox import decisions_setting

log = logging.getLogger(__name__)


def own_topics(store: Store) -> list[str]:
    """A topic of decisions that this pipeline never published to may be someone else's."""
    topics = Topics(store.name)
    return [topics.transactions, topics.labels, *([] if decisions_setting(store) is None else [topics.decisions])]


def reset(kafka: Broker, store: Store) -> None:
    """Topics that the user brought are left alone."""
    topics = Topics(store.name)
    for topic in own_topics(store):
        kafka.delete(topic)
    # Offsets in the user's own topic would make the next start look like one after a loss of Redis.
    if not kafka.forget_group(topics.scorers) and any(kafka.committed(topics.scorers).values()):
        log.warning(
            "Kafka keeps the offsets of group %s: it still has members, or may not be deleted. Until it is gone, a "
            "start past them is taken for a gap",
            topics.scorers,
        )
    store.clear()
