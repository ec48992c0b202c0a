"""Label feeds that were never connected, are slow, or keep office hours."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from support.monitoring import HORIZON, START, day, deploy, labels, loaded, marks, raised, traffic
from tauwatch.domain import ProgressMark
from tauwatch.domain.times import DAY, HOUR
from tauwatch.monitor import Monitor, MonitorSettings, labels_for_export
from tauwatch.monitor.detectors.label_outage import NO_FEED_YET

NOTHING = labels([], [], True, True)
FEED_ONLY = {"refit": False, "retrain": False}
both_feeds = pytest.mark.parametrize("with_marks", [True, False])


def stale_flags(events):
    return [flag for flag in raised(events) if flag.kind == "labels_stale"]


@pytest.mark.parametrize(("horizon", "within"), [(HORIZON, 10), (120 * DAY, 18)])
def test_a_feed_that_was_never_connected_is_flagged_and_nothing_matures(horizon, within):
    rows = traffic(days=70)
    monitor = loaded(rows, NOTHING, [], horizon=horizon, **FEED_ONLY)
    assert not monitor.advance(day(2)) and NO_FEED_YET in monitor.snapshot().notes
    (flag,) = monitor.advance(day(70))
    assert flag.kind == "labels_stale" and flag.event_time < day(within)
    assert "never" in flag.message and "tauwatch labels import" in flag.message
    snapshot = monitor.snapshot()
    assert {(period.performance.cost.matured, period.performance.cost.booked) for period in snapshot.periods} == {
        (0, 0)
    }
    *_, maturity = labels_for_export(
        rows.ids,
        rows.times,
        np.zeros(len(rows.ids), bool),
        NOTHING,
        horizon=horizon,
        as_of=day(70),
        stats=snapshot.labels,
    )
    assert not maturity.any()


def test_connecting_the_feed_clears_the_flag_and_lets_the_past_mature():
    rows = traffic(days=50)
    late = rows.chargebacks()
    late["time"] = np.maximum(late["time"], day(20))
    monitor = loaded(rows, late, [], **FEED_ONLY)
    _, cleared = monitor.advance(day(50))
    assert (cleared.state, cleared.event_time) == ("cleared", day(20))
    snapshot = monitor.snapshot()
    assert snapshot.periods[0].performance.cost.matured == 1 and NO_FEED_YET not in snapshot.notes


@both_feeds
def test_a_shop_with_verdicts_only_is_told_that_chargebacks_are_missing(with_marks):
    rows = traffic(days=40)
    monitor = loaded(rows, rows.verdicts(), marks(40) if with_marks else [], **FEED_ONLY)
    (flag,) = monitor.advance(day(40))
    assert flag.evidence["cause"] == "no_chargebacks" and flag.message.startswith("Chargebacks are missing")


def test_chargebacks_that_all_miss_their_transaction_get_a_month_and_then_point_to_the_ids():
    rows = traffic(days=40)
    misspelt = rows.chargebacks()
    misspelt["id"] += np.uint64(1)
    (flag,) = loaded(rows, misspelt, [], **FEED_ONLY).advance(day(40))
    assert flag.event_time > day(30) and "spell ids" in flag.message


@both_feeds
@pytest.mark.parametrize("per_day", [100, 2000, 20_000])
def test_slow_chargebacks_raise_no_flag(per_day, with_marks):
    rows = traffic(days=45 if per_day < 20_000 else 20, per_day=per_day)
    rows = replace(rows, delays=40 * DAY * np.random.default_rng(0).lognormal(0, 0.6, len(rows.ids)))
    monitor = loaded(rows, None, None if with_marks else [], horizon=120 * DAY, **FEED_ONLY)
    assert not monitor.advance(float(rows.times[-1]))


def test_where_alerts_decline_only_missed_frauds_are_expected_back():
    def flagged(**settings):
        return loaded(traffic(days=30), NOTHING, [], **FEED_ONLY, **settings).advance(day(30))[0].event_time

    assert flagged(alert_action="decline") > flagged() + 2 * DAY


def test_a_state_saved_while_rows_aged_without_a_feed_is_set_back():
    monitor = loaded(traffic(days=20), NOTHING, [], **FEED_ONLY)
    monitor.advance(day(10))
    state = msgspec.msgpack.decode(monitor.save())
    aged = day(10) // (4 * HOUR)
    state["join"]["watermark"] = {"silence": 60, "trusted": int(aged), "whole": int(aged)}
    restored = deploy(Monitor(MonitorSettings(horizon=HORIZON, drift=False), msgspec.msgpack.encode(state)))
    restored.add_block((rows := traffic(days=20)).take(rows.times > day(10)).block())
    restored.advance(day(11))
    assert restored.snapshot().labels.complete_through == START


def through_files(days, with_marks, per_day=3000, last=84):
    """The flags when a file comes at 09:00 on each of some days, with all that was known by midnight."""
    rows = traffic(days=last, per_day=per_day, median_days=4)
    chargebacks, events, sent = rows.chargebacks(), [], -np.inf
    monitor = loaded(rows, NOTHING, [], **FEED_ONLY)
    for number in days:
        events += monitor.advance(day(number) + 9 * HOUR)
        monitor.add_labels(chargebacks[(chargebacks["time"] > sent) & (chargebacks["time"] <= day(number))])
        sent = day(number)
        if with_marks:
            monitor.add_mark(ProgressMark(sent, sent))
    return stale_flags(events + monitor.advance(day(last)))


# Day 0 is a Monday. These are a long Easter, a Monday, a Wednesday, and a Thursday with its Friday.
HOLIDAYS = {25, 28, 42, 58, 73, 74}
WORKING_DAYS = [number for number in range(1, 85) if number % 7 < 5 and number not in HOLIDAYS]


@both_feeds
@pytest.mark.parametrize("per_day", [400, 3000])
def test_files_on_working_days_are_flagged_on_the_first_weekend_at_most(with_marks, per_day):
    assert all(flag.event_time < day(8) for flag in through_files(WORKING_DAYS, with_marks, per_day))


@both_feeds
@pytest.mark.parametrize(("days", "within"), [(WORKING_DAYS, 6.5), (range(1, 85), 4)])
def test_files_that_stop_are_flagged_within_days(with_marks, days, within):
    *_, flag = through_files([number for number in days if number <= 50], with_marks, last=60)
    assert day(51) < flag.event_time <= day(50 + within)
    assert flag.evidence["cause"] == "stopped" and "Check the job" in flag.message


@both_feeds
@pytest.mark.parametrize("stops", [False, True])
def test_a_gap_in_the_traffic_explains_the_silence_that_follows_it(with_marks, stops):
    rows = traffic(days=85)
    rows = replace(rows, delays=np.random.default_rng(0).uniform(8 * DAY, 10 * DAY, len(rows.ids)))
    rows = rows.take(~rows.after(40) | rows.after(47))
    chargebacks = rows.chargebacks()
    sent = chargebacks[chargebacks["time"] < day(45 if stops else 200)]
    flags = stale_flags(loaded(rows, sent, None if with_marks else [], **FEED_ONLY).advance(day(80)))
    assert len(flags) == stops
