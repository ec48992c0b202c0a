"""Kafka through confluent-kafka."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec, ResourceType  # pyright: ignore[reportPrivateImportUsage]

from ..domain import ServerUnavailable, TauwatchError
from .kafka_settings import DELIVERY_SECONDS, SESSION_MS, KafkaSettings
from .log import NO_RECORDS, REQUEST_SECONDS, Log, OffsetGap, Offsets, Outgoing, Reader, Records, Start, Topic, Writer

_CONSUMER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "session.timeout.ms": SESSION_MS,
    "heartbeat.interval.ms": 1000,
    "fetch.wait.max.ms": 100,
    # The default stalls for a second whenever the local queue has filled.
    "fetch.queue.backoff.ms": 5,
    "queued.max.messages.kbytes": 16384,
}
_PRODUCER = {
    "enable.idempotence": True,
    "allow.auto.create.topics": False,
    "linger.ms": 5,
    "batch.size": 262144,
    "message.timeout.ms": 0,
    "delivery.report.only.error": True,
}
_REFUSALS = {KafkaError._AUTHENTICATION, KafkaError._SSL, KafkaError.SASL_AUTHENTICATION_FAILED}
_NOT_OFFERED = (
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError._UNSUPPORTED_FEATURE,
)
_PASSING = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._MAX_POLL_EXCEEDED,
    KafkaError._RESOLVE,
    KafkaError._STATE,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._WAIT_COORD,
}


def _ours(error: KafkaError, servers: str) -> TauwatchError:
    # librdkafka does not say which of a broker's errors the protocol calls retriable, and kafka-python does.
    from kafka.errors import for_code

    if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
        return OffsetGap(error.str())
    if error.code() in _PASSING or error.retriable() or for_code(error.code()).retriable:
        return ServerUnavailable(f"Kafka at {servers} does not answer: {error.str()}")
    return TauwatchError(f"Kafka at {servers}: {error.str()}")


@contextmanager
def _translated(servers: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise _ours(error.args[0], servers) from None


class ConfluentLog(Log):
    def __init__(self, settings: KafkaSettings) -> None:
        self._servers = settings.servers
        self._refusal: KafkaError | None = None
        self._given = {"bootstrap.servers": settings.servers, **settings.properties}
        self._defaults = {"logger": logging.getLogger("librdkafka"), "log_level": 0, "reconnect.backoff.max.ms": 1000}
        config: dict[str, Any] = {**self._defaults, **self._given, "error_cb": self._note_error}
        with _translated(self._servers):
            self._admin = AdminClient(config)

    def describe(self, topic: str) -> Topic | None:
        asked = self._admin.describe_topics(TopicCollection([topic]), request_timeout=REQUEST_SECONDS)
        found = self._result(asked[topic], KafkaError.UNKNOWN_TOPIC_OR_PART)
        return found and Topic(str(found.topic_id), len(found.partitions))

    def committed(self, group: str) -> dict[str, Offsets]:
        wanted = [ConsumerGroupTopicPartitions(group)]
        asked = self._admin.list_consumer_group_offsets(wanted, request_timeout=REQUEST_SECONDS)
        found: dict[str, Offsets] = {}
        answer = self._result(asked[group], KafkaError.GROUP_ID_NOT_FOUND)
        for place in answer.topic_partitions if answer else ():
            if place.error:
                raise _ours(place.error, self._servers)
            if place.offset >= 0:
                found.setdefault(place.topic, {})[place.partition] = place.offset
        return found

    def forget_group(self, group: str) -> bool:
        answer = self._admin.delete_consumer_groups([group], request_timeout=REQUEST_SECONDS)[group]
        self._result(answer, KafkaError.GROUP_ID_NOT_FOUND, KafkaError.NON_EMPTY_GROUP, *_NOT_OFFERED)
        error = answer.exception()
        return error is None or error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND

    def _settings(self, topic: str) -> Mapping[str, str | None]:
        wanted = ConfigResource(ResourceType.TOPIC, topic)
        asked = self._admin.describe_configs([wanted], request_timeout=REQUEST_SECONDS)
        found = self._result(asked[wanted], KafkaError.UNKNOWN_TOPIC_OR_PART, *_NOT_OFFERED)
        return {name: entry.value for name, entry in (found or {}).items()}

    def _create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        asked = self._admin.create_topics([NewTopic(topic, partitions, config=config)], request_timeout=REQUEST_SECONDS)
        self._result(asked[topic], KafkaError.TOPIC_ALREADY_EXISTS)

    def _delete(self, topic: str) -> None:
        asked = self._admin.delete_topics([topic], request_timeout=REQUEST_SECONDS)
        self._result(asked[topic], KafkaError.UNKNOWN_TOPIC_OR_PART)

    def writer(self) -> Writer:
        return _ConfluentWriter({**self._defaults, **_PRODUCER, **self._given})

    def close(self) -> None:
        pass

    def _reader(self, topic: str, partitions: int, group: str | None) -> Reader:
        return _ConfluentReader({**self._defaults, **_CONSUMER, **self._given}, topic, partitions, group)

    def _offsets(self, topic: str, partitions: int, at: Start) -> Offsets:
        place = getattr(OffsetSpec, at)() if isinstance(at, str) else OffsetSpec.for_timestamp(int(at * 1000))
        asked = self._admin.list_offsets(
            {TopicPartition(topic, partition): place for partition in range(partitions)},
            isolation_level=IsolationLevel.READ_COMMITTED,
            request_timeout=REQUEST_SECONDS,
        )
        return {where.partition: self._result(answer).offset for where, answer in asked.items()}

    def _note_error(self, error: KafkaError) -> None:
        if error.code() in _REFUSALS:
            self._refusal = error

    def _result(self, answer: "Future[Any]", *harmless: int) -> Any:
        """librdkafka retries a wrong password or certificate until the request times out, so watch its errors."""
        self._refusal = None
        while True:
            try:
                return answer.result(0.05)
            except TimeoutError:
                self._admin.poll(0)
                if self._refusal is not None:
                    raise _ours(self._refusal, self._servers) from None
            except KafkaException as error:
                if error.args[0].code() in harmless:
                    return None
                raise _ours(error.args[0], self._servers) from None


class _ConfluentReader(Reader):
    def __init__(self, config: dict[str, Any], topic: str, partitions: int, group: str | None) -> None:
        super().__init__()
        self._topic, self._servers = topic, config["bootstrap.servers"]
        with _translated(self._servers):
            # librdkafka wants a group's name even from a reader that never joins it.
            self._consumer = Consumer({**config, "group.id": group or topic})
            if group is None:
                self._take(self._consumer, [TopicPartition(topic, partition) for partition in range(partitions)])
            else:
                self._consumer.subscribe([topic], on_assign=self._take, on_revoke=lambda *_: self._reassign([]))

    def commit(self, offsets: Mapping[int, int]) -> None:
        with suppress(KafkaException):
            self._consumer.commit(offsets=self._places(offsets), asynchronous=True)

    def close(self) -> None:
        self._consumer.close()

    def _take(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([TopicPartition(self._topic, place.partition, OFFSET_BEGINNING) for place in partitions])
        consumer.pause(partitions)
        self._reassign(place.partition for place in partitions)

    def _places(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition, offset) for partition, offset in offsets.items()]

    def _fetch(self, limit: int, timeout: float) -> Records:
        with _translated(self._servers):
            # `consume` waits until it is full, so wait for one record and then take only what is there.
            messages = self._consumer.consume(1, timeout)
            if not messages:
                return NO_RECORDS
            if limit > 1 and not self.unplaced:
                messages += self._consumer.consume(limit - 1, 0)
        if error := next(filter(None, map(Message.error, messages)), None):
            raise _ours(error, self._servers)
        columns: list[Any] = [map(part, messages) for part in (Message.value, Message.partition, Message.offset)]
        return Records.of(*columns)

    def _seek(self, offsets: Mapping[int, int]) -> None:
        with _translated(self._servers):
            for place in self._places(offsets):
                self._consumer.seek(place)
            self._consumer.resume(self._places(offsets))

    def _positions(self, partitions: Sequence[int]) -> Offsets:
        places = self._consumer.position([TopicPartition(self._topic, partition) for partition in partitions])
        return {place.partition: place.offset for place in places if place.offset >= 0}


class _ConfluentWriter(Writer):
    def __init__(self, config: dict[str, Any]) -> None:
        self._servers = config["bootstrap.servers"]
        self._failures: list[KafkaError] = []
        with _translated(self._servers):
            self._producer = Producer(
                {**config, "on_delivery": lambda error, _: error and self._failures.append(error)}
            )

    def _send(self, topic: str, records: Outgoing) -> None:
        produce = self._producer.produce
        with _translated(self._servers):
            for partition, key, value in records:
                try:
                    produce(topic, value, key, partition)
                except BufferError:
                    self.flush()
                    produce(topic, value, key, partition)

    def _flush(self) -> None:
        deadline = time.monotonic() + DELIVERY_SECONDS
        # Short waits, since nothing wakes one when the last record has been taken.
        while self._producer.flush(0.001):
            if time.monotonic() > deadline:
                raise ServerUnavailable(f"Kafka at {self._servers} has taken no records for {DELIVERY_SECONDS} seconds")
        if self._failures:
            raise _ours(self._failures[0], self._servers)

    def close(self) -> None:
        self._producer.purge()  # or closing would wait for a Kafka that is away
        self._producer.close()
