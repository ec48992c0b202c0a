"""Kafka through confluent-kafka."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import confluent_kafka
from confluent_kafka import (
    OFFSET_BEGINNING,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    ConfigResource,  # pyright: ignore[reportPrivateImportUsage]
    NewTopic,  # pyright: ignore[reportPrivateImportUsage]
    OffsetSpec,  # pyright: ignore[reportPrivateImportUsage]
    ResourceType,  # pyright: ignore[reportPrivateImportUsage]
)

from ...domain import TauwatchError
from . import errors as codes
from .base import NO_RECORDS, REQUEST_SECONDS, OffsetGap, Offsets, Producer, Records, Start, Topic
from .broker import Admin, Cluster, KafkaBroker
from .consumer import ClientConsumer
from .errors import KafkaRefusal, KafkaUnavailable, by_code
from .producer import Record, RetryingProducer
from .settings import SESSION_MS, KafkaSettings

_REQUEST_MS = int(REQUEST_SECONDS * 1000)
_COMMON = {
    "logger": logging.getLogger("librdkafka"),
    "log_level": 0,
    "reconnect.backoff.max.ms": 1000,
    "allow.auto.create.topics": False,
    # Only a request's timing out makes it look for a frozen leader's successor.
    "socket.timeout.ms": _REQUEST_MS,
    "socket.connection.setup.timeout.ms": _REQUEST_MS,
}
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
    "linger.ms": 5,
    "batch.size": 262144,
    "message.timeout.ms": 0,
    "delivery.report.only.error": True,
    "partitioner": "murmur2_random",  # as kafka-python and the Java client place keys
}
_GAPS = {codes.OFFSET_OUT_OF_RANGE, KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION}
_MISCONFIGURED = {
    KafkaError._INVALID_ARG,
    KafkaError._NOT_CONFIGURED,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError._UNSUPPORTED_FEATURE,
}
_NOT_OFFERED = (*codes.NOT_AUTHORIZED, codes.UNSUPPORTED_VERSION, KafkaError._UNSUPPORTED_FEATURE)
_LOGIN_FAILURES = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_LOGIN_SETTINGS = ("security.protocol", "ssl.", "enable.ssl.", "sasl.mechanism", "sasl.username", "sasl.password")


def _ours(error: KafkaError, servers: str) -> TauwatchError:
    code, cause = error.code(), error.str()
    if code in _GAPS:
        return OffsetGap(cause)
    if code in _MISCONFIGURED:
        return KafkaRefusal(servers, cause)
    return by_code(servers, code, cause)


@contextmanager
def _translated(servers: str) -> Iterator[None]:
    try:
        yield
    except TauwatchError:
        raise
    except Exception as error:
        if error.args and isinstance(error.args[0], KafkaError):
            raise _ours(error.args[0], servers) from None
        raise KafkaUnavailable(servers, repr(error)) from error


def _client(kind: Any, config: dict[str, Any], servers: str) -> Any:
    """Making one only reads its settings, so a failure is theirs."""
    try:
        return kind(config)
    except (KafkaException, TypeError, ValueError) as error:
        cause = error.args[0]
        raise KafkaRefusal(servers, cause.str() if isinstance(cause, KafkaError) else str(cause)) from None


def _check_token_source(given: Mapping[str, str], servers: str) -> None:
    """Without one, librdkafka waits in silence for the program to supply a token."""
    said = {name: value.lower() for name, value in given.items()}
    if (
        "sasl" in said.get("security.protocol", "")
        and "oauthbearer" in (said.get("sasl.mechanism"), said.get("sasl.mechanisms"))
        and said.get("sasl.oauthbearer.method") != "oidc"
        and said.get("enable.sasl.oauthbearer.unsecure.jwt") != "true"
    ):
        advice = "set sasl.oauthbearer.method=oidc, with sasl.oauthbearer.token.endpoint.url and its credentials"
        raise KafkaRefusal(servers, f"OAUTHBEARER has no source of tokens: {advice}")


def _is_login_refused(config: Mapping[str, Any], servers: str) -> bool:
    """Whether a login of our own is refused too. False if it cannot be made with these settings."""
    from .kafka_python import client_options  # a slow import, which only a failure pays for
    from .login import login_fault

    try:
        options = client_options({name: value for name, value in config.items() if name.startswith(_LOGIN_SETTINGS)})
    except TauwatchError:
        return False
    return isinstance(login_fault(config["bootstrap.servers"].partition(",")[0], options, servers), KafkaRefusal)


class ConfluentBroker(KafkaBroker):
    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self._given, self._name = settings.properties, settings.name
        _check_token_source(self._given, self._servers)

    def _config(self, bootstrap: list[str], ours: Mapping[str, Any]) -> dict[str, Any]:
        return {**_COMMON, **ours, **self._given, "bootstrap.servers": ",".join(bootstrap)}

    def _new_admin(self, bootstrap: list[str]) -> Admin:
        return _ConfluentAdmin(self._config(bootstrap, {}), self._servers)

    def _client_consumer(self, bootstrap: list[str], topic: str, partitions: int, group: str | None) -> ClientConsumer:
        # librdkafka wants a group even from a consumer that never joins it, and must be allowed to describe it.
        config = self._config(bootstrap, {**_CONSUMER, "group.id": group or f"{self._name}.readers"})
        return _ConfluentConsumer(config, self._servers, topic, partitions, group)

    def _client_producer(self, bootstrap: list[str]) -> Producer:
        return _ConfluentProducer(self._config(bootstrap, _PRODUCER), self._servers)


class _ConfluentAdmin(Admin):
    def __init__(self, config: dict[str, Any], servers: str) -> None:
        self._config, self._servers = config, servers
        self._errors: list[KafkaError] = []
        self._admin: AdminClient = _client(AdminClient, {**config, "error_cb": self._errors.append}, servers)

    def cluster(self) -> Cluster:
        with _translated(self._servers):
            found = self._result(self._admin.describe_cluster(request_timeout=REQUEST_SECONDS))
        return Cluster(found.cluster_id or "", len(found.nodes))

    def describe(self, topic: str) -> Topic | None:
        with _translated(self._servers):
            asked = self._admin.describe_topics(TopicCollection([topic]), request_timeout=REQUEST_SECONDS)
            found = self._result(asked[topic], codes.UNKNOWN_TOPIC)
        return found and Topic(str(found.topic_id), len(found.partitions))

    def offsets(self, topic: str, partitions: int, at: Start) -> Offsets:
        spec = getattr(OffsetSpec, at)() if isinstance(at, str) else OffsetSpec.for_timestamp(int(at * 1000))
        with _translated(self._servers):
            asked = self._admin.list_offsets(
                {TopicPartition(topic, partition): spec for partition in range(partitions)},
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=REQUEST_SECONDS,
            )
            return {where.partition: self._result(answer).offset for where, answer in asked.items()}

    def settings(self, topic: str) -> Mapping[str, str | None]:
        wanted = ConfigResource(ResourceType.TOPIC, topic)
        with _translated(self._servers):
            asked = self._admin.describe_configs([wanted], request_timeout=REQUEST_SECONDS)
            found = self._result(asked[wanted], codes.UNKNOWN_TOPIC, *_NOT_OFFERED)
        return {name: entry.value for name, entry in (found or {}).items()}

    def committed(self, group: str) -> dict[str, Offsets]:
        """Through a consumer that never joins. The admin client crashes if the group's coordinator has just moved."""
        self.cluster()  # names a refused login, where the calls below would only time out
        with _translated(self._servers):
            topics = self._admin.list_topics(timeout=REQUEST_SECONDS).topics
            wanted = [TopicPartition(topic, number) for topic in topics for number in topics[topic].partitions]
            with _client(
                confluent_kafka.Consumer, {**_CONSUMER, **self._config, "group.id": group}, self._servers
            ) as consumer:
                committed = _committed(consumer, wanted) if wanted else []
        found: dict[str, Offsets] = {}
        for where in committed:
            if where.error and where.error.code() != codes.UNKNOWN_TOPIC:
                raise _ours(where.error, self._servers)
            if where.offset >= 0:
                found.setdefault(where.topic, {})[where.partition] = where.offset
        return found

    def forget_group(self, group: str) -> bool:
        with _translated(self._servers):
            answer = self._admin.delete_consumer_groups([group], request_timeout=REQUEST_SECONDS)[group]
            self._result(answer, codes.UNKNOWN_GROUP, codes.GROUP_HAS_MEMBERS, *_NOT_OFFERED)
        error = answer.exception()
        return error is None or error.args[0].code() == codes.UNKNOWN_GROUP

    def create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        wanted = [NewTopic(topic, partitions, config=config)]
        with _translated(self._servers):
            self._result(self._admin.create_topics(wanted, request_timeout=REQUEST_SECONDS)[topic], codes.TOPIC_EXISTS)

    def delete(self, topic: str) -> None:
        with _translated(self._servers):
            asked = self._admin.delete_topics([topic], request_timeout=REQUEST_SECONDS)
            self._result(asked[topic], codes.UNKNOWN_TOPIC)

    def close(self) -> None:
        self._admin.__exit__(None, None, None)

    def _result(self, answer: Future[Any], *harmless: int) -> Any:
        """librdkafka keeps a request waiting whatever becomes of its connections, and tells that only to a callback."""
        while True:
            try:
                found = answer.result(0.05)
                self._admin.poll(0)
                self._errors.clear()
                return found
            except TimeoutError:
                self._admin.poll(0)
                self._raise_if_hopeless()
            except KafkaException as error:
                if error.args[0].code() in harmless:
                    return None
                raise

    def _raise_if_hopeless(self) -> None:
        causes = [error for error in self._errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
        for error in causes:
            if error.code() in _LOGIN_FAILURES:
                kind = KafkaRefusal if _is_login_refused(self._config, self._servers) else KafkaUnavailable
                raise kind(self._servers, error.str())
        if len(causes) < len(self._errors):
            raise KafkaUnavailable(self._servers, causes[-1].str() if causes else "no broker can be reached")


def _committed(consumer: confluent_kafka.Consumer, wanted: list[TopicPartition]) -> list[TopicPartition]:
    """That the group is forbidden comes as a message, while the request goes on waiting."""
    for seconds in (0.5, 2.0):
        with suppress(KafkaException):
            return consumer.committed(wanted, timeout=seconds)
        if (message := consumer.poll(0)) is not None and message.error():
            raise KafkaException(message.error())
    return consumer.committed(wanted, timeout=REQUEST_SECONDS / 2)


class _ConfluentConsumer(ClientConsumer):
    def __init__(self, config: dict[str, Any], servers: str, topic: str, partitions: int, group: str | None) -> None:
        super().__init__()
        self._topic, self._servers = topic, servers
        self._consumer: confluent_kafka.Consumer = _client(confluent_kafka.Consumer, config, servers)
        with _translated(servers):
            if group is None:
                self._take(self._consumer, [TopicPartition(topic, partition) for partition in range(partitions)])
            else:
                self._consumer.subscribe([topic], on_assign=self._take, on_revoke=lambda *_: self._revoke())

    def commit(self, offsets: Mapping[int, int]) -> None:
        with suppress(Exception):
            self._consumer.commit(offsets=self._topic_partitions(offsets), asynchronous=True)

    def close(self) -> None:
        self._consumer.close()  # waits for commits that are under way

    def _take(self, consumer: confluent_kafka.Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([TopicPartition(self._topic, where.partition, OFFSET_BEGINNING) for where in partitions])
        consumer.pause(partitions)
        self._assign(where.partition for where in partitions)

    def _topic_partitions(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition, offset) for partition, offset in offsets.items()]

    def _fetch(self, limit: int, timeout: float) -> Records:
        with _translated(self._servers):
            # `consume` waits until it is full, so wait for one record and then take only what is there.
            positioned = self._positioned
            messages = self._consumer.consume(1, timeout)
            if not messages:
                return NO_RECORDS
            if limit > 1 and self._positioned is positioned:  # no rebalance meanwhile
                messages += self._consumer.consume(limit - 1, 0)
        if error := next(filter(None, map(Message.error, messages)), None):
            raise _ours(error, self._servers)
        columns: list[Any] = [map(part, messages) for part in (Message.value, Message.partition, Message.offset)]
        return Records.of(*columns)

    def _seek(self, offsets: Mapping[int, int]) -> None:
        with _translated(self._servers):
            for where in self._topic_partitions(offsets):
                self._consumer.seek(where)
            self._consumer.resume(self._topic_partitions(offsets))

    def _pause(self, partition: int) -> None:
        with _translated(self._servers):
            self._consumer.pause([TopicPartition(self._topic, partition)])

    def _positions(self, partitions: Sequence[int]) -> Offsets:
        with _translated(self._servers):
            found = self._consumer.position([TopicPartition(self._topic, partition) for partition in partitions])
        return {where.partition: where.offset for where in found if where.offset >= 0}


class _ConfluentProducer(RetryingProducer):
    def __init__(self, config: dict[str, Any], servers: str) -> None:
        super().__init__(servers)
        failures: list[KafkaError] = []
        self._failures = failures
        config = {**config, "on_delivery": lambda error, _: error and failures.append(error)}
        self._producer: confluent_kafka.Producer = _client(confluent_kafka.Producer, config, servers)

    def _offer(self, topic: str, records: Sequence[Record]) -> int:
        produce = self._producer.produce
        for taken, (partition, key, value) in enumerate(records):
            try:
                produce(topic, value, key, partition)
            except BufferError:
                return taken
            except KafkaException as error:
                self._failures.append(error.args[0])
                return taken
        return len(records)

    def _drained(self) -> bool:
        try:
            # A short wait, since nothing wakes one when the last record has been taken.
            return not self._producer.flush(0.001)
        except KafkaException as error:
            self._failures.append(error.args[0])
            return False

    def _failure(self) -> TauwatchError | None:
        return _ours(self._failures[0], self._servers) if self._failures else None

    def _close(self) -> None:
        self._producer.purge()  # or closing would wait for a Kafka that is away
        self._producer.close()
