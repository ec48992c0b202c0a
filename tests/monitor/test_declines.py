"""Alerts from 0.6 up are declined, so no chargeback can follow them."""

import numpy as np
import pytest
from msgspec.structs import replace

from support.monitoring import POLICY, day, deploy, loaded, raised, traffic
from tauwatch.domain import Action

DECLINING = replace(POLICY, decline_above=0.6)


def paid(rows):
    return rows.take(rows.block(DECLINING).actions != Action.DECLINE)


def true_cost(rows):
    return POLICY.costs.total(rows.block().alerts, rows.frauds, rows.amounts)


@pytest.fixture(scope="module")
def rows():
    return traffic(days=75, per_day=2000)


def test_a_declined_fraud_is_not_taken_for_a_false_alert(rows):
    monitor = loaded(rows, paid(rows).chargebacks(), policy=DECLINING)
    assert not raised(monitor.advance(day(110)))
    overall, alerts = monitor.snapshot().overall, rows.block().alerts
    assert overall.alerts == alerts.sum()
    # Labels settle all that was paid, and the rest stays an estimate.
    assert overall.cost.booked == true_cost(paid(rows))
    declined_frauds = rows.frauds.sum() - paid(rows).frauds.sum()
    assert overall.cost.estimate == pytest.approx(true_cost(rows), abs=0.1 * declined_frauds)
    assert overall.precision == pytest.approx(rows.frauds[alerts].mean(), rel=0.1)


def test_verdicts_settle_declines_too(rows):
    monitor = loaded(rows, np.append(paid(rows).chargebacks(), rows.verdicts()), policy=DECLINING)
    monitor.advance(day(110))
    cost = monitor.snapshot().overall.cost
    assert (cost.booked, cost.estimate) == (true_cost(rows), true_cost(rows))


def test_each_row_is_priced_by_what_was_done_and_not_by_the_present_policy(rows):
    monitor = deploy(loaded(rows, paid(rows).chargebacks(), policy=DECLINING), POLICY, revision=2)
    monitor.advance(day(110))
    assert monitor.snapshot().overall.cost.booked == true_cost(paid(rows))
