"""Every transaction gets its decision on the topic, whatever happens between the commit and Kafka."""

import json
import threading
import time
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import errors
from kafka.partitioner import murmur2

from support.cards import encoded
from support.pipeline import both_clients, drain, step_until, wait_for
from tauwatch.consumer.scoring import assignment, dead_letter_limit, publisher
from tauwatch.consumer.scoring.dead_letter_retry import retry_dead_letters
from tauwatch.domain import ServerUnavailable, TauwatchError
from tauwatch.models import Scorer
from tauwatch.stream.health import problems
from tauwatch.stream.kafka import kafka_python
from tauwatch.stream.kafka.errors import KafkaRefusal, KafkaUnavailable
from tauwatch.stream.kafka.memory import MemoryBroker
from tauwatch.stream.redis.client import Store
from tauwatch.stream.redis.ledger import read_ledger
from tauwatch.stream.redis.outbox import set_decisions
from tauwatch.stream.serde.decisions import DecisionBlock, pack_decisions, unpack_decisions
from tauwatch.stream.serde.mapping import TopicMapping
from tauwatch.workflows.reset import reset
from tauwatch.workflows.services import MappingOptions, Pipeline

ROWS = 600


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(publisher, "TAKEOVER_SECONDS", 0.5)
    monkeypatch.setattr(publisher, "_FLUSH_SECONDS", 1)


@pytest.fixture
def records(cards):
    return cards.records[:ROWS]


@pytest.fixture
def scores(cards):
    return dict(zip(cards.ids[:ROWS], cards.scores.tolist(), strict=False))


@pytest.fixture
def publishing(pipeline):
    pipeline.deploy()
    set_decisions(pipeline.store, True)
    publisher.create_decisions_topic(pipeline.kafka, pipeline.name, pipeline.topics.transactions)
    return pipeline


def consume(pipeline, **options):
    return Pipeline(pipeline.kafka, pipeline.store).consume(pipeline.cards.bundle, until_drained=True, **options)


def answers(pipeline):
    return list(map(json.loads, pipeline.published()))


def by_id(decisions):
    return sorted(decisions, key=lambda decision: decision["transaction_id"])


def quantile(scores, share):
    return float(np.quantile(list(scores.values()), share))


@contextmanager
def failing(pipeline, error):
    """Kafka takes no record from any new producer."""
    with mock.patch.object(pipeline.kafka, "producer", lambda: mock.Mock(flush=mock.Mock(side_effect=error))):
        yield


@both_clients
def test_the_topic_says_what_decide_and_the_ledger_do(pipeline, cards, records, scores):
    pipeline.send(records)
    pipeline.deploy()
    pipeline.deployments.set_threshold(quantile(scores, 0.9), "")
    policy = pipeline.deployments.set_decline_above(quantile(scores, 0.97), "").active.policy
    previews = Pipeline(pipeline.kafka, pipeline.store).dry_run()
    assert pipeline.kafka.describe(pipeline.topics.decisions) is None
    consume(pipeline, decisions=True)

    expected = Scorer(cards.bundle, policy).decide(records)
    assert by_id(answers(pipeline)) == by_id(expected)
    pipeline.assert_decided(scores)
    actions = {decision["transaction_id"]: decision["action"] for decision in expected}
    assert [preview.action for preview in previews] == [actions[preview.transaction_id] for preview in previews]
    counts = [list(actions.values()).count(action) for action in ("approve", "review", "decline")]
    assert np.bincount(np.hstack([block.actions for block in read_ledger(pipeline.store)])).tolist() == counts
    status = pipeline.status()
    assert (status.waiting_alerts, status.declined, status.alerts) == (*counts[1:], sum(counts[1:]))
    assert min(counts) > 0
    assert pipeline.has_published_all()
    for page in pipeline.kafka.read_all(pipeline.topics.decisions):
        keys = [json.loads(value)["transaction_id"].encode() for value in page.values]
        assert page.partitions.tolist() == [(murmur2(key) & 0x7FFFFFFF) % 4 for key in keys]

    reset(pipeline.kafka, pipeline.store)
    assert pipeline.kafka.describe(pipeline.topics.decisions) is None


def test_a_crash_before_or_after_producing_leaves_no_hole(publishing, records, scores):
    """The threshold moves before the recovery, which must change nothing."""
    with mock.patch.object(publisher, "TAKEOVER_SECONDS", 3600):
        for part, lost in ((records[:200], "delete_published"), (records[200:], "Publisher.add")):
            publishing.send(part)
            total = publishing.scored() + len(part)
            with mock.patch(f"{publisher.__name__}.{lost}"), publishing.scorer() as scorer:
                step_until(lambda total=total: publishing.scored() == total, scorer)
                assert not scorer.drained()
    with pytest.raises(AssertionError, match="400 decisions are missing"):
        publishing.assert_decided(scores)
    with mock.patch.object(problems, "LATE_DECISION_SECONDS", 0):
        assert "decisions" in publishing.status().problem_kinds

    publishing.deployments.set_threshold(quantile(scores, 0.5), "")
    publishing.score_all()
    assert publishing.assert_decided(scores) == ([], 200)
    assert publishing.status().decision_delay == 0


def test_a_batch_that_is_refused_is_not_published(publishing, records, scores):
    publishing.send(records)
    commit, threshold = assignment.commit, quantile(scores, 0.5)

    def too_late(*arguments):
        if arguments[5].decisions and publishing.deployments.current().revision == 1:
            publishing.deployments.set_threshold(threshold, "")
        return commit(*arguments)

    with mock.patch.object(assignment, "commit", too_late):
        publishing.score_all()
    assert [answer["threshold"] for answer in answers(publishing)] == [threshold] * ROWS
    publishing.assert_decided(scores)


def test_the_setting_holds_for_scorers_that_were_not_given_it(pipeline, records):
    ids = [record["transaction_id"] for record in records]
    pipeline.send(records[:100])
    with pipeline.scorer() as running:
        step_until(lambda: pipeline.scored() == 100, running)
        set_decisions(pipeline.store, True)
        pipeline.send(records[100:200])
        step_until(lambda: pipeline.scored() == 200, running)
    assert len(pipeline.published()) == 100, "stopping publishes what is in hand"
    pipeline.send(records[200:300])
    consume(pipeline)
    pipeline.send(records[300:])
    consume(pipeline, decisions=False)
    assert sorted(answer["transaction_id"] for answer in answers(pipeline)) == sorted(ids[100:300])
    assert (pipeline.scored(), pipeline.status().decisions) == (ROWS, False)


def test_a_dead_letter_is_answered_at_once_and_decided_by_a_retry(publishing, cards, records, scores):
    first, second = records[1:3]
    renamed = {"total" if name == "amount" else name: value for name, value in first.items()}
    publishing.send([records[0], renamed, second | {"event_time": "soon"}, b"junk", None], partitions=1)
    publishing.score_all()
    unscored, _ = publishing.assert_decided({cards.ids[0]: scores[cards.ids[0]]})
    unscored.sort(key=lambda answer: answer["offset"])
    assert unscored[0] == {
        "transaction_id": first["transaction_id"],
        "event_time": first["event_time"],
        "score": None,
        "action": "review",
        "threshold": cards.bundle.policy.threshold,
        "model": cards.bundle.metadata.id,
        "cause": "Object missing required field `amount`",
        "partition": 0,
        "offset": 1,
    }
    places = [(answer["transaction_id"], answer["event_time"], answer["offset"]) for answer in unscored[1:]]
    assert places == [(second["transaction_id"], None, 2), (None, None, 3), (None, None, 4)]

    for paths, published in (({}, 5), ({"amount": "total"}, 6)):
        retry_dead_letters(publishing.kafka, publishing.store, TopicMapping(publishing.topics.transactions, paths))
        assert len(publishing.published()) == published
    publishing.assert_decided({id: scores[id] for id in cards.ids[:2]})


def test_a_resend_gets_the_answer_of_its_alert(publishing, records, scores):
    publishing.deployments.set_threshold(quantile(scores, 0.9), "")
    publishing.send(records)
    with publishing.scorer() as scorer:
        step_until(lambda: publishing.scored() == ROWS, scorer)
        alerted = set(publishing.alerted())
        resent = [record for record in records if record["transaction_id"] in alerted]
        publishing.deployments.set_threshold(1.0, "")
        publishing.send(resent)
        publishing.send([resent[0] | {"event_time": resent[0]["event_time"] + 60}])
        drain(scorer)
    assert publishing.assert_decided(scores) == ([], len(resent) + 1)


def test_scoring_waits_once_kafka_has_left_too_many_untaken(publishing, records, scores, monkeypatch):
    monkeypatch.setattr(publisher, "MOST_UNPUBLISHED", 100)
    monkeypatch.setattr(publisher, "_CLOSING_SECONDS", 0.1)
    publishing.send(records[:100])
    with publishing.kafka.producer() as sender:
        with failing(publishing, KafkaUnavailable("there", "it hangs")), publishing.scorer() as scorer:
            step_until(lambda: publishing.scored() == 100, scorer)
            sender.send(publishing.topics.transactions, [(0, None, encoded(record)) for record in records[100:]])
            sender.flush()
            with pytest.raises(ServerUnavailable, match=r"it hangs\. Scoring waits"):
                wait_for(lambda: scorer.step() and False, seconds=10)
        assert publishing.scored() == 100
    monkeypatch.setattr(publisher, "_CLOSING_SECONDS", 10)
    publishing.score_all()
    publishing.assert_decided(scores)


def test_a_refusal_ends_the_scorer_unless_decisions_are_turned_off(publishing, records, scores):
    publishing.send(records)
    with failing(publishing, KafkaRefusal("there", "not authorized")):
        with pytest.raises(TauwatchError, match=r"\.decisions: Kafka at there: not authorized.*--no-decisions"):
            consume(publishing)
        decided = publishing.scored()
        consume(publishing, decisions=False)
    assert publishing.scored() == ROWS
    consume(publishing)
    assert len(publishing.published()) == decided > 0


def test_a_refusal_that_kafka_python_only_quotes_is_no_outage():
    with pytest.raises(KafkaRefusal), kafka_python._translated("there"):
        raise errors.KafkaError(
            f"Unexpected error in InitProducerIdResponse: {errors.ClusterAuthorizationFailedError()}"
        )


def test_a_client_that_stays_silent_is_replaced(publishing, records, scores, monkeypatch):
    monkeypatch.setattr(publisher, "_BROKEN_SECONDS", 0.1)
    publishing.send(records)
    with publishing.scorer() as scorer:
        with failing(publishing, KafkaUnavailable("there", "it hangs")):
            step_until(lambda: publishing.scored() == ROWS, scorer)
        drain(scorer)
    publishing.assert_decided(scores)


@both_clients
def test_a_topic_that_is_deleted_is_made_again(publishing, records):
    publishing.send(records[:100])
    with publishing.scorer() as scorer:
        step_until(lambda: publishing.scored() == 100 and publishing.has_published_all(), scorer)
        publishing.kafka.delete(publishing.topics.decisions)
        publishing.send(records[100:200])
        drain(scorer)
    assert {answer["transaction_id"] for answer in answers(publishing)} == {
        record["transaction_id"] for record in records[100:200]
    }


def in_memory(values):
    pipeline = Pipeline(MemoryBroker(), Store.embedded("p"))
    pipeline.kafka.create("p.transactions", 2, 60)
    pipeline.kafka.send("p.transactions", [(0, None, encoded(value)) for value in values])
    return pipeline


def test_in_memory(cards, records):
    pipeline = in_memory([*records, records[0] | {"transaction_id": "gap", "amount": None}])
    pipeline.consume(cards.bundle, decisions=True, until_drained=True)
    published = [json.loads(value) for value in pipeline.kafka.tail("p.decisions", 2 * ROWS) if b'"gap"' not in value]
    assert by_id(published) == by_id(Scorer(cards.bundle).decide(records))
    status = pipeline.status()
    assert (status.unseen_missing_values, "never missing in training" in status.notes[0]) == (1, True)


def test_a_trickle_of_bad_records_does_not_keep_the_first_waiting(cards, monkeypatch):
    monkeypatch.setattr(dead_letter_limit, "_HOLD_SECONDS", 0.3)
    pipeline, stop = in_memory([]), threading.Event()
    pipeline.kafka.create("p.decisions", 1, 60)
    scorer = threading.Thread(target=lambda: pipeline.consume(cards.bundle, decisions=True, stop=stop))
    scorer.start()
    try:
        for _ in range(dead_letter_limit.MOST_FAILURES - 1):
            pipeline.kafka.send("p.transactions", [(0, None, b"junk")])
            time.sleep(0.1)
            if answered := pipeline.kafka.tail("p.decisions", 1):
                break
    finally:
        stop.set()
        scorer.join()
    assert answered


def test_a_topic_of_that_name_that_is_the_users_own_is_left_alone(cards):
    pipeline = in_memory([])
    pipeline.kafka.create("p.decisions", 1, 60)
    with pytest.raises(TauwatchError, match="transactions cannot come from it"):
        pipeline.consume(cards.bundle, mapping=MappingOptions("p.decisions"), start="earliest", decisions=True)
    reset(pipeline.kafka, pipeline.store)
    assert pipeline.kafka.describe("p.decisions")


NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(st.text(min_size=1), NUMBERS, NUMBERS, st.integers(0, 2)), min_size=1), NUMBERS)
def test_the_outbox_gives_back_the_same_bytes_for_any_id_and_scale(rows, threshold):
    ids, times, scores, actions = map(list, zip(*rows, strict=True))
    block = DecisionBlock(threshold, "m", ids, times, scores, bytes(actions))
    keys, values = block.records()
    assert unpack_decisions(pack_decisions([block]))[0].records() == (keys, values)
    assert [key.decode() for key in keys] == ids
    assert [tuple(json.loads(value).values()) for value in values] == [
        (id, time, score, ("approve", "review", "decline")[action], threshold, "m") for id, time, score, action in rows
    ]
