"""Publishing committed decisions to Kafka, in a thread of its own, so that scoring waits for no acknowledgement.

An entry leaves the outbox only once Kafka has all of it. Any publisher sends those that have waited too long, so one
that dies or stalls leaves no hole, and at worst a decision is sent twice.
"""

import logging
import threading
import time
from contextlib import suppress
from itertools import chain, repeat

from ...domain import ServerUnavailable, TauwatchError
from ...domain.times import DAY
from ...stream.kafka.base import BY_KEY, Broker, Closing, Producer, Topic
from ...stream.kafka.errors import KafkaRefusal, RecordsDropped
from ...stream.names import Topics
from ...stream.redis.client import Store
from ...stream.redis.mappings import stored_mapping
from ...stream.redis.outbox import OutboxEntry, delete_published, read_outbox
from ...util.retry import Every, through_outages

log = logging.getLogger(__name__)

MOST_UNPUBLISHED = 20_000
"""With this many decisions in hand, a scorer waits."""
TAKEOVER_SECONDS = 5.0
_FLUSH_SECONDS = 5.0
_BROKEN_SECONDS = 60.0
_CLOSING_SECONDS = 15.0
_ROUND_SECONDS = 0.5
_PARTITIONS = 4
_RETENTION_SECONDS = 7 * DAY


def create_decisions_topic(kafka: Broker, name: str, source: str) -> Topic:
    """Unless it exists. It gets as many partitions as ``source``, the topic of the transactions."""
    topic, found = Topics(name).decisions, kafka.describe(source)
    if topic == source:
        raise TauwatchError(f"decisions go to topic {topic}, so transactions cannot come from it: use another --name")
    try:
        return kafka.create(topic, found.partitions if found else _PARTITIONS, _RETENTION_SECONDS)
    except KafkaRefusal as refusal:
        raise TauwatchError(f"topic {topic} can be neither found nor created: {refusal}") from None


class Publisher(Closing):
    def __init__(self, kafka: Broker, store: Store) -> None:
        self._kafka, self._store, self._topic = kafka, store, Topics(store.name).decisions
        self._source = stored_mapping(store, "transactions").topic
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._in_hand: list[OutboxEntry] = []
        self._decisions = self._sent = 0
        """How many decisions are in hand, and how many of the first entries the producer has."""
        self._acknowledged: list[bytes] = []
        self._producer: Producer | None = None
        self._known, self._waiting_since = Topic("", 0), 0.0
        self._trouble = ""
        self.failure: Exception | None = None
        """What has ended the thread."""
        self._takeover = Every(_ROUND_SECONDS, time)
        self._take_over()  # before anything is scored, or each restart would add to a backlog
        self._thread = threading.Thread(target=self._run, name="publisher", daemon=True)
        self._thread.start()

    def add(self, entry: OutboxEntry) -> None:
        with self._changed:
            self._in_hand.append(entry)
            self._decisions += entry.decisions
            self._changed.notify_all()

    def has_room(self, wait: float) -> bool:
        """Raises what has ended the publishing, or the outage that has left no room."""
        with self._changed:
            has_room = self._changed.wait_for(lambda: self._decisions < MOST_UNPUBLISHED or self.failure, wait)
        if self.failure:
            raise self.failure
        if not has_room and (trouble := self._trouble):
            raise ServerUnavailable(f"{trouble}. Scoring waits until topic {self._topic} has its decisions")
        return bool(has_room)

    def close(self) -> None:
        """Publishes what is in hand first, unless that takes an outage's length."""
        with self._changed:
            self._changed.wait_for(lambda: self.failure or not (self._in_hand or self._acknowledged), _CLOSING_SECONDS)
            self._closed.set()
            self._changed.notify_all()
        self._thread.join(_FLUSH_SECONDS)
        if self._decisions:
            log.warning(
                "Decisions that Kafka has not taken stay in Redis, for the next scorer: %s", f"{self._decisions:,}"
            )

    def raise_if_unfinished(self) -> None:
        """After `close`."""
        if self._decisions:
            raise self.failure or TauwatchError(f"some decisions have yet to be published: {self._trouble}")

    def _run(self) -> None:
        try:
            while not self._closed.is_set():
                through_outages(self._round, self._report, self._closed)
        except Exception as error:
            with self._changed:
                self.failure = self._explained(error)
                self._changed.notify_all()
        finally:
            self._drop_producer()

    def _report(self, trouble: str) -> None:
        self._trouble = trouble

    def _explained(self, error: Exception) -> Exception:
        if not isinstance(error, TauwatchError):
            return error
        return TauwatchError(
            f"decisions cannot be published to topic {self._topic}: {str(error).rstrip('.')}. They are kept in Redis: "
            "mend that and start again, or go on without them with `consume --no-decisions`"
        )

    def _round(self) -> None:
        """Kafka comes first, so that decisions in hand do not wait for Redis."""
        self._publish()
        if self._acknowledged:
            delete_published(self._store, self._acknowledged)
            with self._changed:
                self._acknowledged = []
                self._changed.notify_all()
        if self._takeover.due() and not self._closed.is_set():
            self._take_over()

    def _publish(self) -> None:
        if self._producer is None:
            self._known = create_decisions_topic(self._kafka, self._store.name, self._source)
            self._producer = self._kafka.producer()
        with self._changed:
            self._changed.wait_for(lambda: self._in_hand or self._closed.is_set(), _ROUND_SECONDS)
            self._waiting_since = self._waiting_since if self._sent else time.monotonic()
            unsent, self._sent = self._in_hand[self._sent :], len(self._in_hand)
        if not self._sent:
            return
        blocks = (zip(repeat(BY_KEY), *block.records()) for entry in unsent for block in entry.blocks)
        self._producer.send(self._topic, chain.from_iterable(blocks))
        self._flush(self._producer)
        with self._changed:
            published, self._in_hand, self._sent = self._in_hand[: self._sent], self._in_hand[self._sent :], 0
            self._acknowledged += [entry.id for entry in published]
            self._decisions -= sum(entry.decisions for entry in published)
            self._changed.notify_all()

    def _flush(self, producer: Producer) -> None:
        """A client that has dropped a record, has long been silent, or whose topic is gone, gives way to a new one."""
        try:
            producer.flush(_FLUSH_SECONDS)
        except RecordsDropped as dropped:
            self._drop_producer()
            raise dropped.outage from None
        except ServerUnavailable:
            if time.monotonic() - self._waiting_since > _BROKEN_SECONDS:
                self._drop_producer()
            with suppress(ServerUnavailable):
                if not ((found := self._kafka.describe(self._topic)) and found.has_id(self._known.id)):
                    log.warning("Topic %s was deleted, and with it the decisions published so far", self._topic)
                    self._drop_producer()
            raise

    def _drop_producer(self) -> None:
        producer, self._producer, self._sent = self._producer, None, 0
        if producer:
            producer.close()

    def _take_over(self) -> None:
        with self._changed:
            ours = {entry.id for entry in self._in_hand}
        for entry in read_outbox(self._store, TAKEOVER_SECONDS):
            if self._decisions >= MOST_UNPUBLISHED:
                return
            if entry.id not in ours:
                self.add(entry)
