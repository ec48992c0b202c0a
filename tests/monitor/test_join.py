import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.monitoring import HORIZON, POLICY, STEP, day, deploy, labels, loaded, marks, raised, traffic
from tauwatch.domain.reports import LabelStats
from tauwatch.domain.times import DAY
from tauwatch.monitor import Monitor, MonitorSettings, labels_for_export
from tauwatch.monitor.join.label_buffer import MAX_WAITING

FEW = traffic(days=2, per_day=6).rescored(np.arange(12) % 2 == 0, 0.5, 0.9).rescored(np.arange(12) % 2 == 1, 0, 0.1)
ALERTS = FEW.block().alerts

# The row that a label names (12 and 13 are unknown), its day, whether it says fraud, whether it is a chargeback.
label_lists = st.lists(st.tuples(st.integers(0, 13), st.integers(-1, 25), st.booleans(), st.booleans()), max_size=30)


def as_rows(given_labels):
    ids = np.append(FEW.ids, np.array([7, 8], np.uint64))
    rows, days, frauds, chargebacks = np.array(given_labels, int).reshape(-1, 4).T
    return labels(ids[rows], day(days), frauds, chargebacks)


def standing(given_labels):
    frauds = np.zeros(14, bool)
    for row, _, fraud, _ in sorted(given_labels, key=lambda label: (label[3], label[1], not label[2])):
        frauds[row] = fraud
    return frauds[:12]


@given(label_lists)
def test_a_chargeback_outranks_a_verdict_and_otherwise_the_later_wins(given_labels):
    monitor = loaded(FEW, as_rows(given_labels))
    monitor.advance(day(33))
    snapshot, named = monitor.snapshot(), {label[0] for label in given_labels}
    assert snapshot.overall.cost.booked == POLICY.costs.total(ALERTS, standing(given_labels), FEW.amounts)
    assert (snapshot.labels.matched, snapshot.labels.unmatched) == (len(named - {12, 13}), len(named & {12, 13}))


@given(label_lists, st.integers(0, 26))
def test_labels_are_booked_whether_or_not_the_clock_has_reached_them(given_labels, until):
    monitor = loaded(FEW, as_rows(given_labels))
    monitor.advance(day(until) - 1)
    overall, frauds = monitor.snapshot().overall, standing(given_labels)
    labelled = np.isin(np.arange(12), [label[0] for label in given_labels])
    assert (overall.transactions, overall.alerts) == (12, 6)
    assert overall.cost.booked == 20 * (frauds & ~ALERTS).sum() + (labelled & ~frauds & ALERTS).sum()
    assert overall.cost.booked <= overall.cost.low <= overall.cost.estimate <= overall.cost.high


@given(label_lists, st.integers(0, 26))
def test_export_joins_by_the_same_rules(given_labels, until):
    rows = as_rows(given_labels)
    frauds, times, _ = labels_for_export(
        FEW.ids, FEW.times, ALERTS, rows, horizon=HORIZON, as_of=day(until), stats=LabelStats()
    )
    known = [label for label in given_labels if label[1] <= until]
    assert frauds.tolist() == standing(known).tolist()
    assert set(np.flatnonzero(~np.isnan(times))) == {label[0] for label in known} - {12, 13}


@pytest.mark.parametrize(("declined", "alerted"), [(False, 0.5), (True, 0)])
def test_exposure_follows_the_age_at_which_the_feed_is_whole(declined, alerted):
    feed = LabelStats(complete_through=day(50), arrived_by_age=np.linspace(0, 1, 181).tolist())
    times, alerts = day(np.array([10, 35, 35, 49, 55])), np.array([0, 0, 1, 1, 0], bool)
    ids, verdict = np.arange(5, dtype=np.uint64), labels([3], day(50), False, False)
    _, _, exposure = labels_for_export(
        ids, times, alerts & declined, verdict, horizon=HORIZON, as_of=day(60), stats=feed
    )
    assert exposure == pytest.approx([1, 0.5, alerted, 1, 0])


def test_each_id_counts_once():
    rows = traffic(days=10, per_day=500)
    monitor, again = loaded(rows), rows.take(rows.chance(0.1))
    monitor.add_block(again.block())
    monitor.advance(day(5))
    later = rows.take(slice(100))
    later.times = later.times + np.uint32(6 * DAY)
    monitor.add_block(later.block())
    for until in (5, 41):
        monitor.advance(day(until))
        snapshot = monitor.snapshot()
        assert (snapshot.overall.transactions, snapshot.duplicates) == (5000, len(again.ids) + 100)
    assert snapshot.overall.cost.booked == POLICY.costs.total(rows.block().alerts, rows.frauds, rows.amounts)


def test_chargebacks_after_the_horizon_are_counted_and_a_longer_one_is_recommended():
    rows = traffic(days=60, per_day=1000)
    slow = rows.chance(0.2)
    rows.delays[slow] = 36 * DAY
    monitor = loaded(rows)
    monitor.advance(day(100))
    snapshot = monitor.snapshot()
    assert (snapshot.labels.late, snapshot.labels.unmatched) == ((slow & rows.frauds).sum(), 0)
    assert snapshot.overall.cost.booked == POLICY.costs.total(rows.block().alerts, rows.frauds & ~slow, rows.amounts)
    assert "came after the horizon" in snapshot.notes[0]


def test_unknown_labels_are_counted_and_bounded():
    count = 3 * MAX_WAITING
    monitor = loaded(FEW, labels(np.arange(count), day(1), True, True))
    monitor.advance(day(2))
    assert monitor.snapshot().labels.unmatched == count
    assert len(monitor.save()) < 25 * MAX_WAITING
    assert "name no known transaction" in monitor.snapshot().notes[0]


def test_stray_times_change_nothing_but_the_count():
    rows, strays = traffic(days=40, per_day=500), FEW.take([1, 3])
    strays.ids, strays.times = np.array([1, 2], np.uint64), np.array([0, 4_070_908_800], np.uint32)
    plain, disturbed = loaded(rows), loaded(rows)
    disturbed.add_block(strays.block())
    assert raised(disturbed.advance(day(71))) == raised(plain.advance(day(71)))
    assert disturbed.snapshot().overall.transactions == len(rows.ids) + 2
    assert disturbed.snapshot().overall.cost == plain.snapshot().overall.cost
    assert disturbed.snapshot().newest_transaction == rows.times.max()


@pytest.mark.parametrize("days_late", [0.3, 35, 80])
def test_latecomers_are_taken_in_with_their_labels(days_late):
    rows = traffic(days=90, per_day=300)
    late = rows.after(4) & ~rows.after(5)
    monitor = loaded(rows.take(~late), rows.take(~late).chargebacks())
    monitor.advance(day(5 + days_late))
    monitor.add_labels(rows.take(late).chargebacks())
    monitor.add_block(rows.take(late).block())
    monitor.advance(day(121))
    overall = monitor.snapshot().overall
    assert overall.transactions == len(rows.ids)
    assert overall.cost.booked == POLICY.costs.total(rows.block().alerts, rows.frauds, rows.amounts)


def test_nothing_matures_before_its_horizon():
    monitor = deploy(Monitor(MonitorSettings(horizon=HORIZON)))
    assert monitor.advance(day(1)) == []
    assert (monitor.clock, monitor.snapshot().summary) == (None, "No transactions yet.")
    monitor.add_block(traffic(days=50, per_day=50).block())
    for mark in marks(50):
        monitor.add_mark(mark)
        monitor.advance(mark.event_time + 1)
        assert monitor.clock == mark.event_time
        assert monitor.matured_before <= mark.event_time - HORIZON
    assert monitor.matured_before > day(50) - HORIZON - DAY - 2 * STEP


def says_unknown(monitor):
    return any("name no known transaction" in note for note in monitor.snapshot().notes)


def test_chargebacks_ahead_of_the_scorers_wait_without_a_note():
    rows = traffic(days=45, per_day=500, median_days=2)
    monitor = loaded(rows.take(~rows.after(3)), rows.chargebacks())
    monitor.advance(day(50))  # as a mark does, while the transactions are held up
    assert monitor.snapshot().labels.unmatched > 100
    assert not says_unknown(monitor)
    monitor.add_block(rows.take(rows.after(3)).block())
    monitor.advance(day(80))
    snapshot = monitor.snapshot()
    assert (snapshot.labels.matched, snapshot.labels.unmatched) == (rows.frauds.sum(), 0)
    assert snapshot.overall.cost.booked == POLICY.costs.total(rows.block().alerts, rows.frauds, rows.amounts)


def test_a_label_whose_transaction_is_scored_and_not_yet_judged_is_matched():
    rows = traffic(days=5, per_day=500)
    monitor = loaded(rows, labels(rows.ids[rows.frauds], day(0), True, True))
    monitor.advance(day(1))
    feed = monitor.snapshot().labels
    assert (feed.matched, feed.unmatched, says_unknown(monitor)) == (rows.frauds.sum(), 0, False)


@pytest.mark.parametrize("restart", [False, True])
def test_verdicts_on_matured_alerts_raise_no_note(restart):
    rows = traffic(days=125, per_day=200)
    monitor, verdicts = loaded(rows), rows.take(~rows.after(20)).verdicts()
    monitor.advance(day(85))
    if restart:
        monitor = deploy(Monitor(MonitorSettings(horizon=HORIZON, drift=False), monitor.save()))
        monitor.restore_block(rows.block())
    verdicts["time"] = day(86)
    monitor.add_labels(verdicts)
    for until in (90, 124):  # while they wait, and once they are given up
        monitor.advance(day(until))
        feed = monitor.snapshot().labels
        assert feed.unmatched + feed.late == len(verdicts) > feed.matched / 5
        assert not says_unknown(monitor)


@pytest.mark.parametrize(("is_chargeback", "days"), [(True, 10), (True, 70), (False, 10)])
def test_ids_that_are_spelt_otherwise_raise_the_note(is_chargeback, days):
    rows = traffic(days=days, per_day=200)
    misspelt = rows.chargebacks() if is_chargeback else rows.verdicts()
    misspelt["id"] += 1
    monitor = loaded(rows, misspelt)
    monitor.advance(day(days))
    assert says_unknown(monitor)
