"""Transactions that have been packed into segments."""

import numpy as np
import pytest

from support.monitoring import POLICY, day, deploy, loaded, traffic
from tauwatch.domain import Costs, Policy
from tauwatch.domain.times import DAY
from tauwatch.monitor import Monitor, MonitorSettings
from tauwatch.monitor.join.columns import ROW, pick, stack
from tauwatch.monitor.join.id_filter import IdFilter
from tauwatch.monitor.join.sealed_rows import SealedRows

BY_AMOUNT = Policy(0.5, Costs(33, 1, by_amount=True), POLICY.calibration)


def from_segments_alone(monitor, policy=POLICY):
    restarted = deploy(Monitor(MonitorSettings(drift=False), monitor.save()), policy)
    for segment in monitor.segments:
        restarted.restore_segment(segment)
    return restarted


def test_every_column_keeps_its_type_and_every_bit():
    random, sealed = np.random.default_rng(0), SealedRows()
    rows = {name: np.frombuffer(random.bytes(800), dtype)[:100].copy() for name, dtype in ROW.items()}
    rows["amount"][:3] = np.nan, -0.0, -12.34
    rows["action"], rows["shadow_alert"] = random.integers(3, size=100, dtype=np.uint8), random.random(100) < 0.5
    sealed.seal(rows)
    read = stack(list(sealed.chunks()))
    for found in (sealed.find(rows["id"], 0)[1], pick(read, read["id"].argsort()[rows["id"].argsort().argsort()])):
        assert all((found[name].dtype, found[name].tobytes()) == (ROW[name], rows[name].tobytes()) for name in ROW)


def test_the_filter_passes_all_that_it_has_and_little_else():
    ids, known = np.random.default_rng(0).integers(0, 2**64, 200_000, np.uint64), IdFilter(100_000)
    known.add(ids[:100_000])
    assert len(known.candidates(ids[:100_000])) == 100_000
    assert len(known.candidates(ids[100_000:])) < 800


def test_segments_alone_take_late_labels_know_duplicates_and_cost_exactly():
    rows = traffic(days=100, per_day=300, prevalence=0.05)
    rows.delays[:] = 110 * DAY
    monitor = loaded(rows, policy=BY_AMOUNT, horizon=120 * DAY)
    monitor.advance(day(100))
    monitor = from_segments_alone(monitor, BY_AMOUNT)
    again = rows.take(np.arange(0, len(rows.ids), 7))
    again.times[::2] = day(101)
    monitor.add_block(again.block(BY_AMOUNT))
    monitor.advance(day(500))
    snapshot, alerts = monitor.snapshot(), rows.block(BY_AMOUNT).alerts
    assert (snapshot.overall.transactions, snapshot.duplicates) == (len(rows.ids), len(again.ids))
    assert snapshot.overall.cost.booked == BY_AMOUNT.costs.total(alerts, rows.frauds, rows.amounts)


def test_sealed_rows_are_binned_anew_by_their_own_model_when_the_costs_change():
    rows = traffic(days=40, per_day=500)
    early, late = rows.take(~rows.after(10)), rows.take(rows.after(10))
    curves = []
    for policy, restart in ((BY_AMOUNT, False), (POLICY, False), (POLICY, True)):
        monitor = loaded(rows.take(slice(0)), rows.chargebacks(), policy=policy, horizon=120 * DAY)
        monitor.add_block(early.block(model="new"))
        monitor.add_block(late.block())
        monitor.advance(day(40))
        monitor = deploy(from_segments_alone(monitor) if restart else monitor, BY_AMOUNT)
        curves.append([point.alerts_per_day for point in monitor.snapshot().cost_curve])
    assert curves[1] == curves[2] != []
    assert curves[0] == pytest.approx(curves[1], rel=0.02)
