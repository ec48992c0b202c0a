"""No stray mark, future payment or replay moves the clock for everyone."""

import time

import pytest

from support.operating import chargebacks, exported, mature, true_cost
from support.pipeline import chargeback
from tauwatch.domain.times import DAY, HOUR

ROWS, HALF = 24_000, 16_000


class Live:
    """The cards, moved by whole weeks so that they end in the last fortnight and score as before."""

    def __init__(self, pipeline, cards):
        self.pipeline, self.cards = pipeline, cards
        self.shift = (time.time() - 2 * DAY - cards.records[ROWS]["event_time"]) // (7 * DAY) * 7 * DAY

    def moved(self, records):
        return [record | {"event_time": record["event_time"] + self.shift} for record in records]

    def run(self, rows, *strays):
        records = self.moved(self.cards.records[rows])
        self.pipeline.send([*records, *strays])
        self.pipeline.label(*self.moved(chargebacks(self.cards, rows)), {"complete_through": records[-1]["event_time"]})
        self.pipeline.score_all()
        status = self.pipeline.monitor_all()
        assert records[-1]["event_time"] - DAY < status.monitor.clock <= records[-1]["event_time"]
        return status


def assert_unharmed(status, cards):
    labels = status.monitor.labels
    assert (labels.matched, labels.late, labels.unmatched) == (cards.table.frauds[:ROWS].sum(), 0, 0)
    assert status.cost.matured < 1
    assert status.monitor.open_flags == []
    assert "stray_times" in status.problem_kinds


def test_a_mark_in_the_future_is_ignored_and_named(pipeline, cards):
    live = Live(pipeline, cards)
    live.run(slice(HALF))
    pipeline.label({"complete_through": time.time() + 87 * DAY})
    assert pipeline.monitor_all().cost.matured < 1
    assert_unharmed(live.run(slice(HALF, ROWS)), cards)


def test_payments_dated_over_the_next_month_are_scored_and_move_nothing(pipeline, cards):
    live, now, quiet = Live(pipeline, cards), time.time(), cards.first(alert=False, fraud=False)
    ahead = [quiet | {"transaction_id": f"due-{n}", "event_time": now + n * DAY / 20} for n in range(1, 601)]
    live.run(slice(HALF), *ahead)
    status = live.run(slice(HALF, ROWS))
    assert status.transactions == ROWS + 600
    assert_unharmed(status, cards)


def test_local_times_that_are_read_as_utc_still_move_the_clock(pipeline, cards):
    ahead = time.time() + 13 * HOUR
    pipeline.send([record | {"event_time": ahead} for record in cards.records[:40]])
    pipeline.score_all()
    status = pipeline.monitor_all()
    assert ahead - 4 * HOUR <= status.monitor.clock <= ahead
    assert "stray_times" not in status.problem_kinds


def test_a_mark_that_ran_ahead_of_old_traffic_is_undone_by_what_follows(pipeline, cards):
    """Here even the stray mark is in the past, so only the traffic can show that it was wrong."""
    late = chargebacks(cards, slice(HALF - 3000, HALF), days=12)
    pipeline.send(cards.records[:HALF])
    pipeline.label(*chargebacks(cards, slice(HALF - 3000)), *late[:5])
    pipeline.score_all()
    pipeline.monitor_all()
    pipeline.label({"complete_through": cards.records[HALF]["event_time"] + 87 * DAY})
    pipeline.monitor_all()
    pipeline.label(*late[5:])
    pipeline.monitor_all()

    pipeline.send(cards.records[HALF:ROWS])
    pipeline.label(*chargebacks(cards, slice(HALF, ROWS)))
    pipeline.score_all()
    status = pipeline.monitor_all()
    assert status.monitor.clock <= cards.records[ROWS]["event_time"]
    assert_unharmed(status, cards)
    assert all(flag.cleared_at is not None for flag in status.flags)
    mature(pipeline, cards.records[:ROWS])
    status = pipeline.monitor_all()
    assert (status.transactions, status.cost.booked, status.cost.high) == (ROWS, *[true_cost(cards, ROWS)] * 2)


def test_marks_through_a_weekend_without_traffic_are_no_fault(pipeline, cards):
    friday = cards.records[3000]["event_time"]
    monday = [record for record in cards.records[3000:5000] if record["event_time"] > friday + 2.5 * DAY]
    for records in (cards.records[:3000], monday[:4], monday[4:]):
        pipeline.send(records)
        pipeline.label({"complete_through": friday + 2.5 * DAY})
        pipeline.score_all()
        status = pipeline.monitor_all()
        assert status.monitor.clock > friday + 2 * DAY
        assert "stray_times" not in status.problem_kinds
    assert pipeline.store.call("hget", pipeline.store.keys.monitor, "rollback") == b""


def test_a_label_dated_in_the_future_counts_now(pipeline, cards, tmp_path):
    missed = cards.first(alert=False, fraud=True)
    pipeline.send([missed, *cards.records[:100]], partitions=1)
    pipeline.label(chargeback(missed, event_time="2099-01-01"))
    pipeline.score_all()
    status = pipeline.monitor_all()
    assert status.cost.booked == 20
    assert sum(exported(pipeline, tmp_path)["is_fraud"]) == 1
    assert "stray_times" in status.problem_kinds


@pytest.mark.parametrize("live", ["transactions", "own topic"])
def test_a_replay_into_a_live_pipeline_is_refused_with_nothing_sent(pipeline, cards, live):
    if live == "transactions":
        pipeline.send(cards.records[:10])
    else:
        pipeline.send(cards.records[:10], topic := f"{pipeline.name}-payments")
        pipeline.callback(pipeline.kafka.delete, topic)
        pipeline.run("consume", "--model", cards.model, "--topic", topic, "--from", "earliest", "--until-drained")
    error = pipeline.run("replay", cards.file, "--all-rows", "--speed", "max", status=2).stderr
    assert "live traffic" in error
    assert "--name" in error
    assert pipeline.kafka.describe(pipeline.topics.labels) is None


def test_other_traffic_in_a_replays_pipeline_is_a_problem(pipeline, cards):
    pipeline.run("replay", cards.file, "--model", cards.model, "--speed", "max")
    pipeline.send([record | {"transaction_id": f"live-{n}"} for n, record in enumerate(cards.records[-50:])])
    pipeline.score_all()
    assert "50 other transactions" in " ".join(pipeline.monitor_all().problems)
