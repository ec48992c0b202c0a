from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tauwatch.datasets.chargebacks import chargeback_delays
from tauwatch.domain import TauwatchError
from tauwatch.domain.times import DAY, HOUR
from tauwatch.domain.transactions import hash_ids
from tauwatch.producer.simulation.options import Scenario, TrafficOptions
from tauwatch.producer.simulation.plan import make_plan

IDS = hash_ids(map(str, range(4000)))


def planned(cards, *scenarios, table=None, **options):
    options = TrafficOptions(scenarios=tuple(map(Scenario.parse, scenarios)), **options)
    return make_plan(table or cards.table, cards.bundle, options)


def with_horizon(table, days):
    return replace(table, schema=msgspec.structs.replace(table.schema, horizon=days * DAY))


def everything(plan):
    return plan.traffic.table(np.arange(len(plan.traffic)))


@given(st.integers(0, 1000), st.sampled_from([3, 10, 20, 27]))
def test_delays_have_their_median_and_stay_inside_the_horizon(seed, days):
    delays = chargeback_delays(IDS, seed, 30 * DAY, days * DAY)
    assert np.median(delays) == pytest.approx(days * DAY, rel=0.06)
    assert 0 < delays.min() < delays.max() < 30 * DAY
    np.testing.assert_array_equal(chargeback_delays(IDS[::-7], seed, 30 * DAY, days * DAY), delays[::-7])


def test_the_usual_median_is_ten_days_or_a_third_of_a_shorter_horizon():
    medians = [np.median(chargeback_delays(IDS, 0, days * DAY, None)) / DAY for days in (120, 30, 3)]
    assert medians == pytest.approx([10, 10, 1], rel=0.06)


def test_long_delays_have_a_tail_to_the_horizon():
    days = chargeback_delays(IDS, 0, 120 * DAY, 24 * DAY) / DAY
    assert (np.median(days), np.mean(days > 30)) == pytest.approx((24, 0.35), rel=0.08)
    assert 110 < days.max() < 120


def test_seeds_give_unrelated_delays():
    assert abs(np.corrcoef(*(chargeback_delays(IDS, seed, DAY, None) for seed in (0, 1)))[0, 1]) < 0.1


def test_held_out_rows_go_in_time_order_whatever_the_files_order(cards):
    shuffled = cards.table.take(np.random.default_rng(0).permutation(len(cards.table)))
    table = everything(planned(cards, table=shuffled))
    assert sorted(table.ids()) == sorted(cards.ids[len(cards.ids) // 2 :])
    assert (np.diff(table.times) >= 0).all()


def test_a_loop_has_fresh_ids_and_keeps_hours_and_weekdays(cards):
    traffic = planned(cards, loop=3).traffic
    assert len(set(traffic.ids(np.arange(len(traffic))))) == len(traffic) == 3 * traffic.rows_per_pass
    assert (np.diff(traffic.times) >= 0).all()
    first, _, third = traffic.times.reshape(3, -1)
    np.testing.assert_allclose((third - first) / (7 * DAY), np.round((third - first) / (7 * DAY)))


def test_each_fraud_gets_one_chargeback_and_nothing_else_gets_any(cards):
    plan = planned(cards)
    table, labels = everything(plan), plan.labels.chargebacks(-np.inf, np.inf)
    frauds = {id: time for id, time, fraud in zip(table.ids(), table.times, table.frauds, strict=True) if fraud}
    assert sorted(label.transaction_id for label in labels) == sorted(frauds)
    assert all(label.event_time > frauds[label.transaction_id] for label in labels)
    assert plan.labels.marks(-np.inf, np.inf)[-1].complete_through > table.times[-1] + 30 * DAY


def test_a_files_own_label_times_are_kept(cards):
    plan = planned(cards, table=replace(cards.table, label_times=cards.table.times + 50 * DAY))
    labels = plan.labels.chargebacks(-np.inf, np.inf)
    assert [label.event_time for label in labels] == (plan.traffic.times[plan.traffic.frauds] + 50 * DAY).tolist()
    assert plan.labels.boundaries[-1] >= labels[-1].event_time


@pytest.mark.parametrize(
    ("scenarios", "horizon", "days"),
    [
        (["outage@20d"], 30, 7),
        (["outage@20d"], 120, 7),
        (["outage@20d+2d"], 30, 2),
        (["outage@23d+9d", "outage@20d+5d", "outage@24d+1d"], 30, 12),
    ],
)
def test_an_outage_holds_labels_back_and_its_marks_say_so(cards, scenarios, horizon, days):
    plan = planned(cards, *scenarios, table=with_horizon(cards.table, horizon))
    start, end = plan.traffic.times[0] + 20 * DAY, plan.traffic.times[0] + (20 + days) * DAY
    assert not plan.labels.chargebacks(start, end - 1)
    assert len(plan.labels.chargebacks(-np.inf, np.inf)) == plan.traffic.frauds.sum()
    assert {mark.complete_through for mark in plan.labels.marks(start, end - 1)} == {start}
    assert all(mark.complete_through == mark.event_time for mark in plan.labels.marks(end, np.inf))


def counts(cards, plan):
    """Before and after the middle: caught frauds, missed frauds, false alerts."""
    table = everything(plan)
    alerts = cards.bundle.score(table.transactions()) >= cards.bundle.policy.threshold
    late = table.times >= plan.traffic.time_at(None)
    kinds = (alerts & table.frauds, ~alerts & table.frauds, alerts & ~table.frauds)
    return np.array([[(kind & half).sum() for kind in kinds] for half in (~late, late)])


@pytest.mark.parametrize("name", ["slide", "flood", "prevalence", "pattern", "harmless"])
def test_a_scenario_does_what_its_name_says_and_only_after_its_start(cards, name):
    quiet, plan = planned(cards, loop=4), planned(cards, name, loop=4)
    (before, (caught, missed, false)), (unchanged, after) = counts(cards, quiet), counts(cards, plan)
    assert unchanged.tolist() == before.tolist()
    expected = {
        "slide": (0.6 * caught, missed + 0.4 * caught, false),
        "flood": (caught, missed, false + 0.005 * len(plan.traffic) / 2),
        "prevalence": (5 * caught, 5 * missed, false),
        "pattern": (caught, missed + 0.5 * (caught + missed), false),
        "harmless": (caught, missed, false),
    }
    assert after == pytest.approx(expected[name], rel=0 if name == "harmless" else 0.2)
    assert everything(plan).ids() == everything(quiet).ids()
    assert not everything(plan).columns.equals(everything(quiet).columns)


@pytest.mark.parametrize("horizon", [30, 120])
def test_a_gradual_scenario_starts_gently(cards, horizon):
    table = with_horizon(cards.table, horizon)
    sudden, gradual = (planned(cards, "flood@50d", table=table, strength=20, gradual=one) for one in (False, True))
    made = [len(plan.traffic.pool) - len(cards.table) for plan in (sudden, gradual)]
    assert made[1] == pytest.approx(made[0] / 2, rel=0.3)


def rewritten_days(cards, plan):
    """Of each transaction that a scenario has changed, from the first transaction."""
    traffic = plan.traffic
    return (traffic.times[traffic.rows >= len(cards.table)] - traffic.times[0]) / DAY


@pytest.mark.parametrize("name", ["slide", "flood", "prevalence", "pattern", "harmless"])
def test_a_scenario_passes_and_returns(cards, name):
    days = rewritten_days(cards, planned(cards, f"{name}@10d+8d", f"{name}@40d+8d", strength=2))
    before, first, between, second, after = np.histogram(days, [0, 10, 18, 40, 48, np.inf])[0]
    assert (before, between, after) == (0, 0, 0)
    assert min(first, second) > 5


@pytest.mark.parametrize("name", ["slide", "flood", "prevalence", "pattern", "harmless"])
def test_a_scenario_may_be_too_short_to_change_anything(cards, name):
    assert not len(rewritten_days(cards, planned(cards, f"{name}@10d+0.001s")))


def test_a_pattern_that_returns_is_the_same_and_one_that_overlaps_adds_to_it(cards):
    def made(*scenarios):
        traffic = planned(cards, *scenarios, strength=4).traffic
        return traffic.table(np.flatnonzero(traffic.rows >= len(cards.table)))

    whole = made("pattern@10d")
    assert made("pattern@10d+20d", "pattern@30d").columns.equals(whole.columns)
    assert len(made("pattern@10d+25d", "pattern@20d")) > 1.15 * len(whole)


def test_a_scenario_is_read_with_its_start_and_duration():
    assert Scenario.parse("flood@40d+5d") == Scenario("flood", 40 * DAY, 5 * DAY)
    assert Scenario.parse("flood+1w") == Scenario("flood", None, 7 * DAY)
    for text in ("flood@40d+", "flood@40d+5", "flood+0d", "flood+5d@40d", "flood+1d+1d"):
        with pytest.raises(TauwatchError, match=r"duration|longer than 0"):
            Scenario.parse(text)


def test_a_reviewer_judges_a_share_of_the_alerts_and_errs_on_a_share_of_those(cards):
    plan = planned(cards, loop=4, review=True, review_share=0.6, review_error=0.1)
    ids, times = hash_ids(plan.traffic.ids(np.arange(len(plan.traffic)))), plan.traffic.times
    judged, verdicts = plan.labels.judged(ids), plan.labels.verdicts(ids, times)
    frauds = plan.traffic.frauds[judged]
    wrong, slow = verdicts["is_fraud"] != frauds, verdicts["time"] - times[judged] > 4 * HOUR
    assert (judged.mean(), slow.mean()) == pytest.approx((0.6, 0.5), abs=0.01)
    assert [wrong[some].mean() for some in (frauds, ~frauds, slow)] == pytest.approx([0.1] * 3, abs=0.03)
    # However the alerts come in batches.
    np.testing.assert_array_equal(
        plan.labels.verdicts(ids[:-100:-1], times[:-100:-1])[::-1], verdicts[-judged[-99:].sum() :]
    )


def test_an_imperfect_reviewer_needs_a_reviewer():
    with pytest.raises(TauwatchError, match="add --review"):
        TrafficOptions(review_error=0.02)


def test_a_replay_is_known_by_what_it_sends_also_after_an_upgrade(cards):
    assert msgspec.json.encode(TrafficOptions(scenarios=(Scenario("flood"),)).identity()) == (
        b'{"all_rows":false,"loop":1,"scenarios":[{"name":"flood","after":null}],"gradual":false,"strength":1.0,'
        b'"label_delay":null,"review":false,"alert_action":"review","seed":0}'
    )
    plans = [planned(cards, scenario, review=True) for scenario in ("outage", "outage+1d")]
    plans += [planned(cards, "outage", review=True, **{name: 0.5}) for name in ("review_share", "review_error")]
    assert len({plan.run for plan in plans}) == 4


def test_a_scenario_after_the_end_is_refused(cards):
    with pytest.raises(TauwatchError, match="--loop"):
        planned(cards, "slide@900d")
