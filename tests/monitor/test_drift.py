import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from msgspec.structs import replace

from support.monitoring import CARDS, POLICY, SCHEMA, START, day, deploy, loaded, traffic


def seasonal():
    """Nights and weekends look nothing like working days."""
    rows = traffic(days=45, per_day=6000)
    hours, weekdays = (rows.times - START) // 3600 % 24, (rows.times - START) // 86400 % 7
    rows.features[hours < 6, 0] //= 4
    rows.features[weekdays >= 5, 1] //= 3
    rows.scores[(hours < 6) | (weekdays >= 5)] **= 0.7
    return rows


def notices(monitor, until):
    return [flag for flag in monitor.advance(day(until)) if flag.kind == "drift"]


def test_nights_and_weekends_raise_nothing():
    assert notices(loaded(seasonal(), drift=True), 45) == []


def test_a_notice_names_the_feature_that_moved_without_labels_and_clears_when_it_is_back():
    rows = seasonal()
    rows.features[rows.after(22) & ~rows.after(25) & rows.chance(0.5), 1] = 15
    monitor = loaded(rows, rows.chargebacks()[:0], drift=True)
    (notice,) = notices(monitor, 24)
    assert (notice.severity, list(notice.evidence["signals"])) == ("info", ["speed"])
    assert day(22) < notice.event_time < day(23.5)
    assert [reading.signal for reading in monitor.snapshot().drift if reading.drifting] == ["speed"]
    assert [(flag.id, flag.state) for flag in notices(monitor, 45)] == [(notice.id, "cleared")]


def test_a_flood_moves_the_scores_and_the_alert_rate():
    rows = seasonal()
    monitor = loaded(rows.rescored(rows.after(22) & rows.chance(0.15), 0.4, 0.6), drift=True)
    assert len(notices(monitor, 24)) == 1
    assert {one.signal for one in monitor.snapshot().drift if one.drifting} == {"score", "alert rate"}
    assert [flag.state for flag in notices(monitor, 45)] == ["cleared"]  # it has become usual


def test_a_sale_in_a_small_shop_does_not_become_usual_so_its_end_is_no_drift():
    rows = traffic(days=90, per_day=1800)
    rows.scores[~rows.frauds] **= 1.3
    sales = rows.after(33.2) & ~rows.after(38.2) | rows.after(54.2) & ~rows.after(59.2)
    flags = notices(loaded(rows.rescored(sales & rows.chance(0.15), 0.4, 0.6), drift=True), 90)
    assert [flag.state for flag in flags] == ["raised", "cleared"] * 2
    assert [(flag.event_time - day(0)) / 86400 for flag in flags] == pytest.approx([34, 42, 55, 63], abs=2)


def test_a_new_threshold_is_no_drift():
    rows, lower = seasonal(), replace(POLICY, threshold=0.1)
    monitor = loaded(rows.take(~rows.after(20)), drift=True)
    assert notices(monitor, 20) == []
    deploy(monitor, lower).add_block(rows.take(rows.after(20)).block(lower))
    assert notices(monitor, 45) == []
    assert np.isfinite([reading.shift for reading in monitor.snapshot().drift]).all()


def test_a_notice_does_not_wait_for_scipy_stats_and_leaves_it_usable():
    program = """
import sys, numpy
from tauwatch.monitor.stats.page_hinkley import has_risen
print(has_risen(numpy.arange(24) // 12 * 2.0), has_risen(numpy.zeros(24)), "scipy.stats.distributions" in sys.modules)
import sklearn.ensemble
from scipy.stats import norm
print(norm.cdf(0))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        "True",
        "False",
        "False",
        "0.5",
    ]


@pytest.mark.parametrize(
    ("moves_on", "since", "signals"),
    [(15, None, {"speed"}), (38, None, {"speed", "score"}), (15, day(-40), {"speed", "score"})],
)
def test_scores_are_not_judged_while_the_history_warms_up(moves_on, since, signals):
    rows = seasonal()
    rows.scores[rows.after(moves_on)] **= 0.6
    rows.features[rows.after(moves_on) & rows.chance(0.5), 1] = 15
    with mock.patch.dict(CARDS, m=replace(CARDS["m"], schema=replace(SCHEMA, history=True))):
        monitor = loaded(rows, drift=True, history_since=since)
    monitor.advance(day(moves_on + 3))
    assert {reading.signal for reading in monitor.snapshot().drift if reading.drifting} - {"alert rate"} == signals
