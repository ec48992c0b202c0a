"""Kafka through kafka-python."""

# pyright ships stubs of kafka-python 2, which hide what version 3 added.
# pyright: reportAttributeAccessIssue=false

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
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
from kafka.net import KafkaNetClient

from ...domain import ServerUnavailable, TauwatchError
from .base import BY_KEY, NO_TOPIC_ID, REQUEST_SECONDS, OffsetGap, Offsets, Producer, Records, Start, Topic
from .broker import Admin, Cluster, KafkaBroker
from .consumer import ClientConsumer
from .errors import KafkaRefusal, by_code
from .login import check_security, login_fault
from .producer import Record, RetryingProducer
from .settings import SESSION_MS, KafkaSettings
from .timeouts import in_background

_REQUEST_MS = int(REQUEST_SECONDS * 1000)
_COMMON = {
    "bootstrap_timeout_ms": _REQUEST_MS // 2,
    "reconnect_backoff_max_ms": 1000,
    # Only a request's timing out makes it look for a frozen leader's successor.
    "request_timeout_ms": _REQUEST_MS,
}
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
    "enable_idempotence": True,  # or it would switch that off in favour of another setting
    "linger_ms": 5,
    "batch_size": 262144,
    "delivery_timeout_ms": 2**31 - 1,
    "max_block_ms": 1000,
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
}
_MISCONFIGURED = (
    errors.KafkaConfigurationError,
    errors.UnrecognizedBrokerVersion,
    errors.UnsupportedCodecError,
)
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


def client_options(properties: Mapping[str, str]) -> dict[str, Any]:
    """The user's settings by kafka-python's names, and in its types."""
    defaults = {name: value for client in _CLIENTS for name, value in client.DEFAULT_CONFIG.items()}
    options: dict[str, Any] = {}
    for given, text in properties.items():
        name = _RENAMED.get(given, given.replace(".", "_"))
        if given == "ssl.endpoint.identification.algorithm":
            options["ssl_check_hostname"] = text.lower() == "https"
        elif name not in defaults:
            raise TauwatchError(f"kafka-python has no setting {given!r}: check the spelling, or use --client confluent")
        elif isinstance(defaults[name], bool):
            options[name] = text.lower() == "true"
        elif isinstance(defaults[name], int | float) and text.lstrip("-").isdigit():
            options[name] = int(text)
        else:
            options[name] = text.upper() if name in ("security_protocol", "sasl_mechanism") else text
    return options


def _ours(error: BaseException, servers: str) -> TauwatchError:
    cause = str(error) if isinstance(error, errors.KafkaError) else f"{type(error).__name__}: {error}"
    if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
        return OffsetGap(cause)
    if isinstance(error, _MISCONFIGURED):
        return KafkaRefusal(servers, cause)
    if isinstance(error, errors.BrokerResponseError):
        return by_code(servers, error.errno, cause)
    # Its producer only quotes some of a broker's errors, such as the refusal of an id to one that may write nowhere.
    quoted = re.search(r"Unexpected error in \w+: \[Error (\d+)\]", cause)
    return by_code(servers, int(quoted[1]) if quoted else None, cause)


@contextmanager
def _translated(servers: str) -> Iterator[None]:
    try:
        yield
    except TauwatchError:
        raise
    except Exception as error:  # it also lets socket errors and its own bugs through
        raise _ours(error, servers) from None


class KafkaPythonBroker(KafkaBroker):
    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self._given = client_options(settings.properties)
        check_security(self._given, self._servers)
        self._can_log_in = False

    def _new_admin(self, bootstrap: list[str]) -> Admin:
        return _KafkaPythonAdmin(self._client(KafkaAdminClient, bootstrap, self._given), self._servers)

    def _client_consumer(self, bootstrap: list[str], topic: str, partitions: int, group: str | None) -> ClientConsumer:
        options = {**_CONSUMER, **self._given, "group_id": group} | ({} if group else {"group_instance_id": None})
        consumer = self._client(KafkaConsumer, bootstrap, options)
        return _KafkaPythonConsumer(consumer, self._servers, topic, partitions, group)

    def _client_producer(self, bootstrap: list[str]) -> Producer:
        return _KafkaPythonProducer(self._client(_ClosableProducer, bootstrap, _PRODUCER | self._given), self._servers)

    def _client(self, kind: Any, bootstrap: list[str], options: dict[str, Any]) -> Any:
        # Of several addresses it would draw one, which could be a frozen one at every attempt. It needs them only once.
        address = bootstrap[0]
        fault = None if self._can_log_in else login_fault(address, self._given, self._servers)
        if isinstance(fault, KafkaRefusal):
            raise fault
        known = {name: value for name, value in (_COMMON | options).items() if name in kind.DEFAULT_CONFIG}
        networks: list[Any] = []

        def new_network(**config: Any) -> Any:
            """Kept, since a client that cannot connect leaves its thread and sockets behind."""
            networks.append(KafkaNetClient(**config))
            return networks[-1]

        try:
            client = kind(bootstrap_servers=address, kafka_client=new_network, **known)
        except Exception as error:
            self._can_log_in = False
            for network in networks:
                in_background(network.close)
            if not networks or isinstance(error, ValueError | TypeError):  # from reading its settings
                raise KafkaRefusal(self._servers, str(error)) from None
            failure = _ours(error, self._servers)
            raise (fault if fault and isinstance(failure, ServerUnavailable) else failure) from None
        self._can_log_in = True
        return client


class _KafkaPythonAdmin(Admin):
    def __init__(self, admin: Any, servers: str) -> None:
        self._admin, self._servers = admin, servers

    def cluster(self) -> Cluster:
        with _translated(self._servers):
            found = self._admin.describe_cluster()
        return Cluster(found.get("cluster_id") or "", len(found["brokers"]))

    def describe(self, topic: str) -> Topic | None:
        with _translated(self._servers):
            (found,) = self._admin.describe_topics([topic])
            if found["error_code"] == errors.UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"]:
                raise errors.for_code(found["error_code"])(topic)
            return Topic(_topic_id(found.get("topic_id")), len(found["partitions"]))

    def offsets(self, topic: str, partitions: int, at: Start) -> Offsets:
        spec = OffsetSpec[at.upper()] if isinstance(at, str) else int(at * 1000)
        asked = {TopicPartition(topic, partition): spec for partition in range(partitions)}
        with _translated(self._servers):
            found = self._admin.list_partition_offsets(asked, IsolationLevel.READ_COMMITTED)
        return {where.partition: answer.offset for where, answer in found.items()}

    def settings(self, topic: str) -> Mapping[str, str | None]:
        wanted = ConfigResource(ConfigResourceType.TOPIC, topic)
        with _translated(self._servers), suppress(errors.UnsupportedVersionError):
            # A refusal comes back as no settings.
            found = self._admin.describe_configs([wanted], config_filter="all")["topic"][topic]
            return {name: entry["value"] for name, entry in found.items()}
        return {}

    def committed(self, group: str) -> dict[str, Offsets]:
        found: dict[str, Offsets] = {}
        with _translated(self._servers), suppress(errors.GroupIdNotFoundError):
            for where, answer in self._admin.list_group_offsets(group)[group].items():
                if answer.offset >= 0:
                    found.setdefault(where.topic, {})[where.partition] = answer.offset
        return found

    def forget_group(self, group: str) -> bool:
        stays = (errors.NonEmptyGroupError, errors.AuthorizationError, errors.UnsupportedVersionError)
        with _translated(self._servers), suppress(*stays):
            outcome = self._admin.delete_groups([group])[group]
            if outcome not in ("OK", errors.GroupIdNotFoundError.__name__):
                raise getattr(errors, outcome, errors.UnknownError)(group)
            return True
        return False

    def create(self, topic: str, partitions: int, config: dict[str, str]) -> None:
        with _translated(self._servers), suppress(errors.TopicAlreadyExistsError):
            self._admin.create_topics({topic: {"num_partitions": partitions, "configs": config}})

    def delete(self, topic: str) -> None:
        with _translated(self._servers), suppress(errors.UnknownTopicOrPartitionError):
            self._admin.delete_topics([topic])

    def close(self) -> None:
        self._admin.close()


def _topic_id(value: object) -> str:
    """As librdkafka prints it, so that a pipeline can change clients."""
    return b64encode(UUID(str(value)).bytes).decode().rstrip("=") if value else NO_TOPIC_ID


class _KafkaPythonConsumer(ClientConsumer, ConsumerRebalanceListener):
    def __init__(self, consumer: KafkaConsumer, servers: str, topic: str, partitions: int, group: str | None) -> None:
        ClientConsumer.__init__(self)
        self._consumer, self._servers, self._topic = consumer, servers, topic
        self._last_commit: dict[TopicPartition, OffsetAndMetadata] = {}
        try:
            with _translated(servers):
                self._start(partitions, group)
        except TauwatchError:
            in_background(consumer.close)
            raise

    def _start(self, partitions: int, group: str | None) -> None:
        if group is None:
            everything = [TopicPartition(self._topic, partition) for partition in range(partitions)]
            self._consumer.assign(everything)
            self.on_partitions_assigned(everything)
            return
        self._consumer.subscribe([self._topic], listener=self)
        # A leader that joins before it has the topic's metadata hands out no partitions.
        if not self._consumer.partitions_for_topic(self._topic):
            raise errors.UnknownTopicOrPartitionError(self._topic)

    # These two run on the client's I/O loop, where waiting would stop its heartbeats.
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._last_commit = {}
        self._revoke()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for where in assigned:
            self._consumer.pause(where)
            self._consumer.seek(where, 0)  # or the client looks for a committed offset, and fails
        self._assign(where.partition for where in assigned)

    def commit(self, offsets: Mapping[int, int]) -> None:
        wanted = {TopicPartition(self._topic, part): OffsetAndMetadata(at, "", -1) for part, at in offsets.items()}
        self._last_commit = wanted
        with suppress(Exception):
            self._consumer.commit_async(wanted)

    def close(self) -> None:
        with suppress(Exception):  # closing does not wait for a commit that is under way
            self._consumer.commit(self._last_commit, timeout_ms=2000)
        self._consumer.close(timeout_ms=2000)

    def _fetch(self, limit: int, timeout: float) -> Records:
        with _translated(self._servers):
            records = list(chain.from_iterable(self._consumer.poll(int(timeout * 1000), limit).values()))
        return Records.of(*(map(attrgetter(part), records) for part in ("value", "partition", "offset")))

    def _seek(self, offsets: Mapping[int, int]) -> None:
        for partition, offset in offsets.items():
            with _translated(self._servers), suppress(ValueError, KeyError):  # revoked meanwhile
                self._consumer.seek(TopicPartition(self._topic, partition), offset)
                self._consumer.resume(TopicPartition(self._topic, partition))

    def _pause(self, partition: int) -> None:
        with _translated(self._servers), suppress(ValueError, KeyError):  # revoked meanwhile
            self._consumer.pause(TopicPartition(self._topic, partition))

    def _positions(self, partitions: Sequence[int]) -> Offsets:
        found: Offsets = {}
        for partition in partitions:
            with _translated(self._servers), suppress(errors.IllegalStateError, KeyError):  # revoked meanwhile
                # With time to spare it would wait for a new leader to confirm the position, which a fetch does too.
                position = self._consumer.position(TopicPartition(self._topic, partition), 0)
                if position is not None:
                    found[partition] = position
        return found


class _ClosableProducer(KafkaProducer):
    """`close` begins with a flush. If that raised, a thread would live on and send the records when Kafka came back."""

    def flush(self, timeout: Any = None) -> None:
        with suppress(errors.KafkaTimeoutError):
            super().flush(timeout)


class _KafkaPythonProducer(RetryingProducer):
    def __init__(self, producer: KafkaProducer, servers: str) -> None:
        super().__init__(servers)
        self._producer = producer
        self._unconfirmed: list[Any] = []
        self._failed: TauwatchError | None = None

    def _offer(self, topic: str, records: Sequence[Record]) -> int:
        send, taken, before = self._producer.send, self._unconfirmed, len(self._unconfirmed)
        # It takes no record while its metadata lacks the partition.
        with suppress(ServerUnavailable), _translated(self._servers):
            self._producer.partitions_for(topic)
            for partition, key, value in records:
                taken.append(send(topic, value, key, partition=None if partition == BY_KEY else partition))
        return len(taken) - before

    def _drained(self) -> bool:
        with suppress(ServerUnavailable), _translated(self._servers):
            self._producer.flush(1)
        sent, self._unconfirmed = self._unconfirmed, []
        for answer in sent:
            if not answer.is_done:
                self._unconfirmed.append(answer)
            elif answer.failed() and not self._failed:
                self._failed = _ours(answer.exception, self._servers)
        return not self._unconfirmed

    def _failure(self) -> TauwatchError | None:
        return self._failed

    def _close(self) -> None:
        self._producer.close(timeout=1)
