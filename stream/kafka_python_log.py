"""Kafka through kafka-python."""

# pyright ships stubs of kafka-python 2, which hide what version 3 added.
# pyright: reportAttributeAccessIssue=false

import logging
import ssl
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from logging.handlers import BufferingHandler
from operator import attrgetter
from typing import Any
from uuid import UUID

from kafka import (
    ConsumerRebalanceListener,
    IsolationLevel,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource, ConfigResourceType

from ..domain import ServerUnavailable, TauwatchError
from .kafka_settings import DELIVERY_SECONDS, SESSION_MS, KafkaSettings
from .log import (
    NO_TOPIC_ID,
    REQUEST_SECONDS,
    Log,
    OffsetGap,
    Offsets,
    Outgoing,
    Reader,
    Records,
    Start,
    Topic,
    Writer,
)

_REQUEST_MS = int(REQUEST_SECONDS * 1000)
_COMMON = {"bootstrap_timeout_ms": _REQUEST_MS // 2, "reconnect_backoff_max_ms": 1000}
_CONSUMER = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
    "session_timeout_ms": SESSION_MS,
    "heartbeat_interval_ms": 1000,
    "fetch_max_wait_ms": 100,
    "max_partition_fetch_bytes": 4 << 20,
    "metrics_enabled": False,
}
_PRODUCER = {
    "linger_ms": 5,
    "batch_size": 262144,
    "delivery_timeout_ms": DELIVERY_SECONDS * 1000,
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
}
# Settings go by librdkafka's names. Most differ from kafka-python's only in dots for underscores.
_RENAMED = {
    "sasl.mechanisms": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
    "ssl.key.password": "ssl_password",
    "fetch.wait.max.ms": "fetch_max_wait_ms",
}
_CLIENTS = (KafkaAdminClient, KafkaConsumer, KafkaProducer)


def _options(properties: Mapping[str, str]) -> dict[str, Any]:
    defaults = {name: value for client in _CLIENTS for name, value in client.DEFAULT_CONFIG.items()}
    options: dict[str, Any] = {}
    for given, text in properties.items():
        name = _RENAMED.get(given, given.replace(".", "_"))
        if given == "ssl.endpoint.identification.algorithm":
            options["ssl_check_hostname"] = text.lower() == "https"
        elif name not in defaults:
            raise TauwatchError(f"kafka-python has no setting like {given!r}; librdkafka's need --client confluent")
        elif isinstance(defaults[name], bool):
            options[name] = text.lower() == "true"
        elif isinstance(defaults[name], int | float) and text.lstrip("-").isdigit():
            options[name] = int(text)
        else:
            options[name] = text.upper() if name in ("security_protocol", "sasl_mechanism") else text
    return options


@contextmanager
def _translated(servers: str) -> Iterator[None]:
    try:
        yield
    except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
        raise OffsetGap(str(error)) from None
    except (errors.KafkaError, ssl.SSLError) as error:
        if getattr(error, "retriable", False):
            raise ServerUnavailable(f"Kafka at {servers} does not answer: {error}") from None
        raise TauwatchError(f"Kafka at {servers}: {error}") from None


@contextmanager
def _with_logged_cause(with_sasl: bool) -> Iterator[None]:
    """kafka-python retries a wrong password or certificate until it times out, and names the cause only in its log."""
    logger, logged = logging.getLogger("kafka.net"), BufferingHandler(capacity=10_000)
    logger.addHandler(logged)
    try:
        yield
    except errors.KafkaTimeoutError:
        causes = [str(part) for record in logged.buffer for part in record.args or () if isinstance(part, Exception)]
        for cause in causes:
            if "sasl" in cause.lower() or "certificate" in cause.lower():
                raise errors.KafkaConfigurationError(cause) from None
        # Over TLS it loses a refusal that arrives together with the broker's hanging up.
        if with_sasl and causes and "socket disconnected" in causes[0]:
            raise errors.SaslAuthenticationFailedError("the broker hung up: check the user and password") from None
        raise
    finally:
        logger.removeHandler(logged)


class KafkaPythonLog(Log):
    def __init__(self, settings: KafkaSettings) -> None:
        self._servers = settings.servers
        self._given = _options(settings.properties)
        self._admin = self._client(KafkaAdminClient, {"request_timeout_ms": _REQUEST_MS})

    def describe(self, topic: str) -> Topic | None:
        with _translated(self._servers):
            (found,) = self._admin.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"]:
                raise errors.for_code(found["error_code"])(topic)
        return Topic(_topic_id(found.get("topic_id")), len(found["partitions"]))

    def committed(self, group: str) -> dict[str, Offsets]:
        found: dict[str, Offsets] = {}
        with _translated(self._servers), suppress(errors.GroupIdNotFoundError):
            for place, answer in self._admin.list_group_offsets(group)[group].items():
                if answer.offset >= 0:
                    found.setdefault(place.topic, {})[place.partition] = answer.offset
        return found

    def forget_group(self, group: str) -> bool:
        stays = (errors.NonEmptyGroupError, errors.AuthorizationError, errors.UnsupportedVersionError)
        with _translated(self._servers), suppress(*stays):
            outcome = self._admin.delete_groups([group])[group]
            if outcome not in ("OK", errors.GroupIdNotFoundError.__name__):
                raise getattr(errors, outcome, errors.UnknownError)(group)
            return True
        return False

    def _settings(self, topic: str) -> Mapping[str, str | None]:
        wanted = ConfigResource(ConfigResourceType.TOPIC, topic)
        with _translated(self._servers), suppress(errors.UnsupportedVersionError):
            # A refusal comes back as no settings.
            found = self._admin.describe_configs([wanted], config_filter="all")["topic"][topic]
            return {name: entry["value"] for name, entry in found.items()}
        return {}

    def _create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        with _translated(self._servers), suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: {"num_partitions": partitions, "configs": config}})

    def _delete(self, topic: str) -> None:
        with _translated(self._servers), suppress(errors.UnknownTopicOrPartitionError):
            self._admin.delete_topics([topic])

    def writer(self) -> Writer:
        return _KafkaPythonWriter(self._client(KafkaProducer, _PRODUCER), self._servers)

    def close(self) -> None:
        self._admin.close()

    def _client(self, kind: Any, options: dict[str, Any]) -> Any:
        given = {name: value for name, value in self._given.items() if name in kind.DEFAULT_CONFIG}
        with _translated(self._servers), _with_logged_cause("sasl_mechanism" in given):
            return kind(bootstrap_servers=self._servers.split(","), **{**_COMMON, **options, **given})

    def _reader(self, topic: str, partitions: int, group: str | None) -> Reader:
        consumer = self._client(KafkaConsumer, {**_CONSUMER, "group_id": group})
        return _KafkaPythonReader(consumer, self._servers, topic, partitions, group)

    def _offsets(self, topic: str, partitions: int, at: Start) -> Offsets:
        place = OffsetSpec[at.upper()] if isinstance(at, str) else int(at * 1000)
        asked = {TopicPartition(topic, partition): place for partition in range(partitions)}
        with _translated(self._servers):
            found = self._admin.list_partition_offsets(asked, IsolationLevel.READ_COMMITTED)
        return {where.partition: answer.offset for where, answer in found.items()}


def _topic_id(value: object) -> str:
    """As librdkafka prints it, so that a pipeline can change clients."""
    return b64encode(UUID(str(value)).bytes).decode().rstrip("=") if value else NO_TOPIC_ID


class _KafkaPythonReader(Reader, ConsumerRebalanceListener):
    def __init__(self, consumer: KafkaConsumer, servers: str, topic: str, partitions: int, group: str | None) -> None:
        Reader.__init__(self)
        self._consumer, self._servers, self._topic = consumer, servers, topic
        self._last_commit: dict[TopicPartition, OffsetAndMetadata] = {}
        if group is None:
            everything = [TopicPartition(topic, partition) for partition in range(partitions)]
            consumer.assign(everything)
            self.on_partitions_assigned(everything)
        else:
            consumer.subscribe([topic], listener=self)
            # A leader that joins before it has the topic's metadata hands out no partitions.
            with _translated(servers):
                consumer.partitions_for_topic(topic)

    # These two run on the client's I/O loop, where waiting would stop its heartbeats.
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._last_commit = {}
        self._reassign([])

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for place in assigned:
            self._consumer.pause(place)
            self._consumer.seek(place, 0)  # or the client looks for a committed offset, and fails
        self._reassign(place.partition for place in assigned)

    def commit(self, offsets: Mapping[int, int]) -> None:
        places = {TopicPartition(self._topic, part): OffsetAndMetadata(at, "", -1) for part, at in offsets.items()}
        self._last_commit = places
        with suppress(errors.KafkaError):
            self._consumer.commit_async(places)

    def close(self) -> None:
        with suppress(errors.KafkaError):  # closing does not wait for a commit that is under way
            self._consumer.commit(self._last_commit, timeout_ms=2000)
        self._consumer.close(timeout_ms=2000)

    def _fetch(self, limit: int, timeout: float) -> Records:
        with _translated(self._servers):
            records = list(chain.from_iterable(self._consumer.poll(int(timeout * 1000), limit).values()))
        return Records.of(*(map(attrgetter(part), records) for part in ("value", "partition", "offset")))

    def _seek(self, offsets: Mapping[int, int]) -> None:
        for partition, offset in offsets.items():
            with suppress(ValueError, KeyError):  # revoked meanwhile
                self._consumer.seek(TopicPartition(self._topic, partition), offset)
                self._consumer.resume(TopicPartition(self._topic, partition))

    def _positions(self, partitions: Sequence[int]) -> Offsets:
        found: Offsets = {}
        for partition in partitions:
            with _translated(self._servers), suppress(errors.IllegalStateError):  # revoked meanwhile
                found[partition] = self._consumer.position(TopicPartition(self._topic, partition), _REQUEST_MS) or 0
        return found


class _KafkaPythonWriter(Writer):
    def __init__(self, producer: KafkaProducer, servers: str) -> None:
        self._producer, self._servers = producer, servers
        self._unconfirmed: list[Any] = []

    def _send(self, topic: str, records: Outgoing) -> None:
        send = self._producer.send
        with _translated(self._servers):
            self._unconfirmed += [send(topic, value, key, partition=partition) for partition, key, value in records]

    def _flush(self) -> None:
        sent, self._unconfirmed = self._unconfirmed, []
        with _translated(self._servers):
            self._producer.flush(DELIVERY_SECONDS)
            for answer in sent:
                if answer.failed():
                    raise answer.exception

    def close(self) -> None:
        self._producer.close(timeout=1)
