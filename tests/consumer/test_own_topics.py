import pytest

from support.pipeline import both_clients
from tauwatch.domain.times import DAY

MAPPED = [
    "--field",
    "transaction_id=id",
    "--field",
    "event_time=meta.at",
    "--field",
    "amount=payment.total",
    "--time-unit",
    "ms",
]


def theirs(record):
    own = {name: value for name, value in record.items() if name not in ("transaction_id", "event_time", "amount")}
    return own | {
        "id": record["transaction_id"],
        "meta": {"at": record["event_time"] * 1000},
        "payment": {"total": record["amount"]},
        "shop": "Corner",
    }


@pytest.fixture
def topic(pipeline):
    yield (name := f"{pipeline.name}-payments")
    pipeline.kafka.delete(name)


@both_clients
def test_mapped_fields_from_dry_run_to_alert(pipeline, cards, topic):
    pipeline.send([b"junk", *map(theirs, cards.records[:2000])], topic, partitions=1)
    consume = ["consume", "--model", cards.model, "--topic", topic]
    junk, first, *_ = pipeline.json(*consume, *MAPPED, "--dry-run")
    assert "malformed" in junk["dead_letter"]
    assert (first["transaction_id"], first["score"]) == (cards.ids[0], cards.scores[0])
    assert first["features"]["amount"] == cards.records[0]["amount"]
    assert pipeline.store.call("keys", f"{{{pipeline.name}}}*") == []

    assert "--from" in pipeline.run(*consume, *MAPPED, status=2).stderr
    pipeline.run(*consume, *MAPPED, "--from", "earliest", "--alert-fields", "shop", "--until-drained")
    assert pipeline.alerted() == cards.alerted(2000)
    assert pipeline.json("alerts", "take")[0]["fields"] == {"shop": "Corner"}
    pipeline.run("reset", "--yes")
    assert pipeline.kafka.describe(topic)


def test_from_latest_counts_once_and_the_mapping_is_remembered(pipeline, cards, topic):
    consume = ["consume", "--model", cards.model, "--topic", topic, "--from", "latest", "--until-drained"]
    pipeline.send(map(theirs, cards.records[:100]), topic)
    assert "no field 'amout'" in pipeline.run(*consume, "--field", "amout=x", status=2).stderr
    pipeline.run(*consume, *MAPPED)
    pipeline.send(map(theirs, cards.records[100:150]), topic)
    pipeline.run(*consume)
    assert pipeline.scored() == 50
    assert "--name" in pipeline.run("consume", "--topic", "another", status=2).stderr


def test_dead_letters_pass_once_their_field_is_mapped(pipeline, cards):
    renamed = [
        {"total" if name == "amount" else name: value for name, value in r.items()} for r in cards.records[1000:2000]
    ]
    pipeline.send([*cards.records[:1000], *renamed, b"junk"])
    pipeline.score_all()
    assert len(pipeline.json("dead", "list")) == 1001
    assert pipeline.json("dead", "retry") == {"scored": 0, "still_dead": 1001, "gone": 0}
    pipeline.run("consume", "--field", "amount=total", "--until-drained")
    assert pipeline.json("dead", "retry") == {"scored": 1000, "still_dead": 1, "gone": 0}
    assert pipeline.json("dead", "retry")["scored"] == 0
    assert (pipeline.alerted(), pipeline.status().dead_letters) == (cards.alerted(2000), 1)


def test_labels_from_a_topic_of_ones_own(pipeline, cards, topic):
    record = cards.first(alert=False, fraud=True)
    pipeline.send([record])
    pipeline.score_all()
    dispute = {"payment": {"id": record["transaction_id"]}, "is_fraud": True, "at": (record["event_time"] + DAY) * 1000}
    pipeline.send([dispute], topic)
    mapped = ["--label-field", "transaction_id=payment.id", "--label-field", "event_time=at", "--label-time-unit", "ms"]
    assert pipeline.json("monitor", "--labels-topic", topic, *mapped, "--until-drained")["cost"]["booked"] == 20


def test_a_typo_in_a_later_mapping_stops_the_scorer_with_nothing_lost(pipeline, cards):
    pipeline.send(cards.records[:500])
    pipeline.score_all()
    pipeline.send(cards.records[500:1000])
    assert "amout" in pipeline.run("consume", "--field", "amount=amout", "--until-drained", status=2).stderr
    pipeline.run("consume", "--field", "amount=amount", "--until-drained")
    assert (pipeline.scored(), pipeline.stream("dead")) == (1000, [])
