"""One contract for both Kafka clients and the in-memory broker, which keeps the stand-in honest."""

import math
import re
import ssl
import threading
import time
import uuid

import pytest
from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient, NewTopic
from kafka import errors

from support.pipeline import Pipeline, wait_for
from support.proxies import CUT, Api, Edit, KafkaProxy
from support.servers import CLIENTS
from tauwatch.domain import ServerUnavailable, TauwatchError
from tauwatch.stream.kafka import KafkaSettings, confluent, connect, kafka_python
from tauwatch.stream.kafka.base import NO_TOPIC_ID, OffsetGap, Retention, Topic
from tauwatch.stream.kafka.gaps import offsets_after_gaps
from tauwatch.stream.kafka.memory import MemoryBroker
from tauwatch.stream.kafka.settings import read_properties


@pytest.fixture(params=["memory", *CLIENTS])
def kafka(request):
    if request.param == "memory":
        yield MemoryBroker()
        return
    with connect(KafkaSettings(request.getfixturevalue("servers").kafka, request.param)) as broker:
        yield broker


@pytest.fixture
def topic(kafka):
    """Two partitions, with b"0", b"2", ... in the first and b"1", b"3", ... in the second."""
    name = f"test-{uuid.uuid4().hex}"
    kafka.create(name, 2, 3600)
    with kafka.producer() as writer:
        writer.send(name, ((number % 2, None, b"%d" % number) for number in range(100)))
        writer.flush()
    yield name
    kafka.delete(name)


def read(reader, count):
    found = []

    def enough():
        records = reader.poll(count - len(found), 0.1)
        found.extend(zip(records.partitions.tolist(), records.offsets.tolist(), records.values, strict=True))
        return len(found) == count

    wait_for(enough)
    return found


def test_a_paused_partition_yields_nothing_until_a_seek_says_where_to_go_on(kafka, topic):
    with kafka.consumer(topic) as reader:
        reader.seek({0: 0})
        read(reader, 20)
        for offset in (10, 40):
            reader.pause(0)
            reader.seek({1: 45})
            assert {partition for partition, _, _ in read(reader, 5)} == {1}
            assert not reader.poll(10, 0.2)
            reader.seek({0: offset})
            assert [at for _, at, _ in read(reader, 5)] == list(range(offset, offset + 5))


def test_a_topic_made_again_has_a_new_id(kafka, topic):
    before = kafka.describe(topic)
    assert kafka.create(topic, 7, 3600) == before
    assert before.partitions == 2
    kafka.delete(topic)
    assert kafka.describe(topic) is None
    with pytest.raises(TauwatchError, match="has no topic"):
        kafka.consumer(topic)
    assert kafka.create(topic, 2, 3600).id != before.id


def test_offsets_and_ranges(kafka, topic):
    assert kafka.offsets(topic, "earliest") == {0: 0, 1: 0}
    assert kafka.offsets(topic, "latest") == {0: 50, 1: 50}
    assert [value for page in kafka.read(topic, {1: 3}, {1: 6}) for value in page.values] == [b"7", b"9", b"11"]
    assert sorted(kafka.tail(topic, 1)) == [b"98", b"99"]


@pytest.mark.parametrize("grouped", [False, True])
def test_a_consumer_starts_only_where_it_is_put(kafka, topic, grouped):
    with kafka.consumer(topic, topic if grouped else None) as reader:
        wait_for(lambda: not reader.poll(10, 0.1) and reader.needs_seek == {0, 1})
        assert not reader.poll(10, 0.3)
        reader.seek({0: 48, 1: 49})
        assert sorted(read(reader, 3)) == [(0, 48, b"96"), (0, 49, b"98"), (1, 49, b"99")]
        assert reader.positions() == {0: 50, 1: 50}


def test_seeking_drops_what_was_buffered(kafka, topic):
    with kafka.consumer(topic) as reader:
        reader.seek({0: 10, 1: 50})
        assert read(reader, 1) == [(0, 10, b"20")]
        reader.seek({0: 2})
        assert reader.positions().get(0, 2) == 2
        assert read(reader, 2) == [(0, 2, b"4"), (0, 3, b"6")]


def test_an_offset_that_is_not_there_is_never_reset_silently(kafka, topic):
    with kafka.consumer(topic) as reader, pytest.raises(OffsetGap):
        reader.seek({0: 51, 1: 50})
        read(reader, 1)


def test_a_group_keeps_what_was_committed_just_before_closing_until_it_is_forgotten(kafka, topic):
    group = f"{topic}.group"
    assert kafka.committed(group) == {}
    assert kafka.forget_group(group)
    with kafka.consumer(topic, group) as reader:
        wait_for(lambda: not reader.poll(10, 0.1) and reader.needs_seek == {0, 1})
        assert not kafka.forget_group(group)
        reader.commit({0: 3})
        reader.commit({0: 7})
    assert kafka.committed(group) == {topic: {0: 7}}
    assert kafka.forget_group(group)
    assert kafka.committed(group) == {}


def test_retention(kafka, topic):
    assert kafka.retention(topic) == Retention(3600, math.inf, compacted=False)
    assert kafka.retention(f"{topic}.missing") is None


@pytest.mark.parametrize("client", CLIENTS)
def test_retention_by_size_and_by_compaction(servers, client):
    admin = AdminClient({"bootstrap.servers": servers.kafka})
    expected = {
        ("delete", -1, 5000): Retention(math.inf, 5000, compacted=False),
        ("compact", 1000, 5000): Retention(math.inf, math.inf, compacted=True),
        ("compact,delete", 1000, -1): Retention(1, math.inf, compacted=True),
    }
    with connect(KafkaSettings(servers.kafka, client)) as kafka:
        for values, retention in expected.items():
            name = f"test-{uuid.uuid4().hex}"
            config = dict(zip(("cleanup.policy", "retention.ms", "retention.bytes"), map(str, values), strict=True))
            admin.create_topics([NewTopic(name, 1, config=config)])[name].result()
            assert wait_for(lambda name=name: kafka.retention(name)) == retention
            kafka.delete(name)


def test_a_broker_that_begins_or_ceases_to_give_ids_makes_no_gap(kafka, topic, monkeypatch):
    real, offsets = kafka.require(topic), {0: 5, 1: 6}
    assert not real.has_id("another")
    assert offsets_after_gaps(kafka, topic, NO_TOPIC_ID, offsets, skip_gap=False) == (NO_TOPIC_ID, {})
    with monkeypatch.context() as patch:
        patch.setattr(kafka, "_look_up", lambda _: Topic(NO_TOPIC_ID, 2))
        assert offsets_after_gaps(kafka, topic, real.id, offsets, skip_gap=False) == (real.id, {})
        assert offsets_after_gaps(kafka, topic, "", {}, skip_gap=False) == (NO_TOPIC_ID, {0: 0, 1: 0})


def test_both_clients_give_a_topic_the_same_id_and_find_times(servers):
    name = f"test-{uuid.uuid4().hex}"
    with (
        connect(KafkaSettings(servers.kafka, CLIENTS[0])) as one,
        connect(KafkaSettings(servers.kafka, CLIENTS[1])) as two,
    ):
        for _ in range(8):  # ids are random, and only some hold the characters on which base64 alphabets differ
            one.delete(name)
            assert one.create(name, 1, 3600) == two.create(name, 1, 3600)
        with two.producer() as writer:
            writer.send(name, [(0, None, b"x")])
            writer.flush()
        for kafka in (one, two):
            assert kafka.offsets(name, time.time() - 600) == {0: 0}
            assert kafka.offsets(name, time.time() + 600) == {0: 1}
        one.delete(name)


def test_a_topic_answers_as_soon_as_it_is_made(kafka):
    """A broker names a new topic a moment before it leads its partitions."""
    for _ in range(5):
        name = f"test-{uuid.uuid4().hex}"
        assert kafka.offsets(name, "latest", kafka.create(name, 20, 3600)) == dict.fromkeys(range(20), 0)
        kafka.delete(name)


@pytest.mark.parametrize(
    ("code", "passes"),
    [
        *[(code, True) for code in ("UNKNOWN_LEADER_EPOCH", "NOT_COORDINATOR", "UNKNOWN", "_NOENT", "_FATAL", "_FAIL")],
        *[(code, False) for code in ("TOPIC_AUTHORIZATION_FAILED", "MSG_SIZE_TOO_LARGE", "_UNSUPPORTED_FEATURE")],
    ],
)
def test_confluent_waits_out_every_error_but_the_users(code, passes):
    assert isinstance(confluent._ours(KafkaError(getattr(KafkaError, code)), "kafka"), ServerUnavailable) == passes


@pytest.mark.parametrize(
    ("error", "passes"),
    [
        *[
            (error, True)
            for error in (errors.UnknownBrokerIdError(2), errors.UnknownError(), errors.IllegalStateError())
        ],
        *[(error, True) for error in (KeyError(2), RuntimeError(), ConnectionResetError(), ssl.SSLEOFError())],
        *[(error, False) for error in (errors.GroupAuthorizationFailedError(), errors.IncompatibleBrokerVersion())],
    ],
    ids=repr,
)
def test_kafka_python_waits_out_every_error_but_the_users(error, passes):
    with pytest.raises(TauwatchError) as raised, kafka_python._translated("kafka"):
        raise error
    assert isinstance(raised.value, ServerUnavailable) == passes


@pytest.mark.parametrize("client", CLIENTS)
def test_a_record_that_is_too_large_is_no_outage(servers, client):
    name = f"test-{uuid.uuid4().hex}"
    with connect(KafkaSettings(servers.kafka, client)) as kafka, kafka.producer() as writer:
        kafka.create(name, 1, 3600)
        with pytest.raises(TauwatchError, match=r"(?i)too ?large") as raised:
            writer.send(name, [(0, None, bytes(2 << 20))])
            writer.flush()
        kafka.delete(name)
    assert "again" not in str(raised.value)
    assert not isinstance(raised.value, ServerUnavailable)


@pytest.mark.parametrize(
    "line",
    [
        "isolation.level=read_uncommitted",
        "isolation_level=read_uncommitted",
        "auto_offset.reset=latest",
        "Auto-Offset-Reset=latest",
        "topic.auto.offset.reset=latest",
        "enable_auto_commit=true",
        "auto.commit.enable=true",
        "acks=1",
        "request.required.acks=0",
        "retries=0",
        "message.timeout.ms=10",
        "api_version=0.10",
        "allow_auto_create_topics=true",
        "metadata.broker.list=127.0.0.1:1",
    ],
)
def test_a_fixed_setting_is_refused_in_any_spelling(tmp_path, line):
    name, value = line.split("=")
    path = tmp_path / "kafka.properties"
    path.write_text(f"acks=all\n{line}\n")
    with pytest.raises(TauwatchError, match=f"line 2: .*{name}"):
        read_properties(path)
    with pytest.raises(TauwatchError, match=name):
        connect(KafkaSettings("127.0.0.1:1", properties={name: value}))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_broker_that_gives_no_topic_ids_and_is_then_upgraded(servers, store, cards, client):
    def as_kafka_2_7(reply):
        """Ids came with version 10 of Metadata, and with version 13 of Fetch and of Produce."""
        for api, newest in ((Api.METADATA, 9), (Api.FETCH, 12), (Api.PRODUCE, 8)):
            reply = reply[:6] + re.sub(rb"(?<=\0%c\0[\0-\4]\0)[\x0a-\x20]" % api, b"%c" % newest, reply[6:], count=1)
        return reply

    with KafkaProxy(servers.kafka) as proxy:
        proxy.rule = lambda request: request.api == Api.API_VERSIONS and Edit(reply=as_kafka_2_7)
        with Pipeline(servers.env | {"TAUWATCH_KAFKA": proxy.servers}, store, cards, client) as old:
            for first in (0, 100):
                old.send(cards.records[first : first + 100])
                old.score_all()
            assert old.kafka.require(old.topics.transactions).id == "AAAAAAAAAAAAAAAAAAAAAA"
            with Pipeline(servers.env, store, cards, client) as upgraded:
                upgraded.send(cards.records[200:300])
                upgraded.score_all()
                assert (upgraded.scored(), upgraded.alerted()) == (300, cards.alerted(300))


@pytest.mark.parametrize("client", CLIENTS)
def test_a_groups_offsets_are_asked_for_again_when_its_coordinator_has_moved(servers, client):
    """librdkafka's admin client crashes the process at this answer, which a new or restarted broker gives."""
    name, refusals = f"test-{uuid.uuid4().hex}", iter(range(2))

    def not_coordinator(request):
        if request.api == Api.OFFSET_FETCH and next(refusals, None) is not None:
            tags = 2 if int.from_bytes(request.data[2:4]) >= 8 else 1  # what follows the group's error code
            return Edit(reply=lambda reply: reply[: -tags - 2] + (16).to_bytes(2) + reply[-tags:])

    with KafkaProxy(servers.kafka) as proxy, connect(KafkaSettings(proxy.servers, client)) as kafka:
        kafka.create(name, 1, 3600)
        with kafka.consumer(name, name) as reader:
            wait_for(lambda: not reader.poll(1, 0.1) and reader.assigned)
            reader.commit({0: 7})
        proxy.rule = not_coordinator
        assert kafka.committed(name) == {name: {0: 7}}
        assert proxy.edited == [Api.OFFSET_FETCH] * 2
        kafka.delete(name)


def test_a_kafka_python_producer_that_is_closed_in_an_outage_leaves_no_thread_to_send_later(servers):
    name = f"test-{uuid.uuid4().hex}"
    settings = {"client.id": name}
    with KafkaProxy(servers.kafka) as proxy, connect(KafkaSettings(proxy.servers, "kafka-python", settings)) as kafka:
        kafka.create(name, 1, 3600)
        proxy.rule = lambda request: request.api == Api.PRODUCE and CUT
        with kafka.producer() as producer:
            (sender,) = [thread for thread in threading.enumerate() if thread.name == f"{name}-network-thread"]
            producer.send(name, [(0, None, b"x")])
        wait_for(lambda: not sender.is_alive())
        assert kafka.offsets(name, "latest") == {0: 0}
        kafka.delete(name)
