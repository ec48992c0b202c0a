"""Labels that cannot be read hold the monitor's clock, and are read again under a mended mapping."""

import json

import pytest

from support.operating import chargebacks, expire, exported, mature, renamed, true_cost
from support.pipeline import step_until

ROWS, SOUND = 20_000, 5000
CARD = "4111111111111111"


def with_other_source(labels):
    return [label | {"source": "dispute"} for label in labels]


def spoiled(pipeline, cards, spoil):
    """After 15 sound days, 70% of the chargebacks of 45 days are spoiled. Gives the status then."""
    pipeline.send(cards.records[:SOUND])
    pipeline.label(*chargebacks(cards, slice(SOUND)))
    pipeline.score_all()
    pipeline.monitor_all()
    pipeline.send(cards.records[SOUND:ROWS])
    later = chargebacks(cards, slice(SOUND, ROWS))
    pipeline.label(*(spoil([label])[0] if place % 10 < 7 else label for place, label in enumerate(later)))
    mature(pipeline, cards.records[:ROWS])
    pipeline.score_all()
    return pipeline.monitor_all()


@pytest.mark.parametrize(
    ("spoil", "mend"),
    [
        (with_other_source, "source=nowhere"),
        (lambda labels: renamed(labels, "transaction_id", "payment"), "transaction_id=payment"),
    ],
)
def test_nothing_matures_until_they_are_read_again(pipeline, cards, tmp_path, spoil, mend):
    status = spoiled(pipeline, cards, spoil)
    assert status.cost.matured < 0.25
    assert status.cost.low <= true_cost(cards, ROWS) <= status.cost.high
    assert "--label-field" in " ".join(status.problems)
    assert "cannot be read" in pipeline.run("export", "--out", tmp_path / "out.csv", status=2).stderr

    mended = pipeline.json("monitor", "--label-field", mend, "--until-drained", "--no-dashboard")
    assert mended["cost"]["booked"] == mended["cost"]["high"] == true_cost(cards, ROWS)
    labels = mended["monitor"]["labels"]
    assert (labels["matched"], labels["unmatched"], labels["late"]) == (cards.table.frauds[:ROWS].sum(), 0, 0)
    assert (mended["unreadable_labels"], "unreadable_labels" in mended["problem_kinds"]) == (0, False)
    assert sum(exported(pipeline, tmp_path)["is_fraud"]) == cards.table.frauds[:ROWS].sum()


def test_those_that_expired_before_the_mend_hold_the_clock_until_they_are_given_up(pipeline, cards, tmp_path):
    spoiled(pipeline, cards, with_other_source)
    expire(pipeline, pipeline.topics.labels, 0.6)
    for mend in ("source=nowhere", "source=elsewhere"):
        status = pipeline.json("monitor", "--label-field", mend, "--until-drained", "--no-dashboard")
        assert status["cost"]["matured"] < 0.25
        assert "Kafka deleted them" in " ".join(status["problems"])
    pipeline.run("labels", "skip")
    assert pipeline.monitor_all().cost.matured == 1
    assert "may have left their topic" in pipeline.run("export", "--out", tmp_path / "out.csv", status=2).stderr


def test_junk_that_was_given_up_stays_so_under_a_new_mapping(pipeline, cards):
    pipeline.send(cards.records[:2000])
    pipeline.label(*chargebacks(cards, slice(2000)), *[b"junk"] * 30)
    mature(pipeline, cards.records[:2000])
    pipeline.score_all()
    with pipeline.monitor() as monitor:
        step_until(lambda: "unreadable_labels" in pipeline.status().problem_kinds, monitor)
        pipeline.run("labels", "skip")
        step_until(lambda: pipeline.status().cost.matured == 1, monitor)
    status = pipeline.json("monitor", "--label-field", "source=kind", "--until-drained", "--no-dashboard")
    assert "unreadable_labels" not in status["problem_kinds"]
    assert (status["cost"]["booked"], status["unreadable_labels"]) == (true_cost(cards, 2000), 30)


@pytest.mark.parametrize("field", ["source", "is_fraud", "event_time", "replay", "complete_through"])
def test_no_value_of_a_label_is_quoted(pipeline, cards, caplog, field):
    pipeline.send(cards.records[:10])
    (label,) = chargebacks(cards)[:1]
    pipeline.label(*(label | {field: value} for value in (CARD, int(CARD), [CARD], {CARD: CARD}, {"run": int(CARD)})))
    pipeline.score_all()
    status = pipeline.monitor_all()
    assert status.unreadable_labels == 5
    stored = pipeline.store.call("hget", pipeline.store.keys.monitor, "checkpoint").decode()
    assert caplog.text
    assert CARD not in json.dumps([caplog.text, status.problems, stored])
